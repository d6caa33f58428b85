// The cards of a node pool's form.

import { h } from "../dom.js";
import { card } from "../parts.js";
import { READ, fieldRow, labelled, named } from "./fields.js";
import { listButtons } from "./lists.js";
import { keyedMap } from "./maps.js";

const EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

export function poolCards(form) {
  const selector = keyedMap(form, ["selector"], "node label", { suggestions: ["nvidia.com/gpu.product"] });
  const cards = [
    form.field(["cards", "model"], "Card model", READ.text, "such as H100-NVL"),
    form.field(["cards", "nodes"], "Nodes", READ.amount),
    form.field(["cards", "perNode"], "Cards per node", READ.amount),
  ];
  return [
    card("Selector", "labels that each of its nodes has", h("div.body", selector)),
    card("Tolerations", "for the pods that it gets", h("div.body.stack", tolerations(form))),
    card("Cards", "optional, to plan without a cluster", h("div.body", form.slot(["cards"], h("div.fields", cards)))),
  ];
}

function tolerations(form) {
  const { add, remove } = listButtons(form, ["tolerations"], "toleration");
  const row = (_, index) => {
    const at = (key) => [["tolerations", index, key], `toleration ${index + 1} ${key}`];
    const input = (key, read) => labelled(key, form.input(...at(key), { read }));
    const select = (key, names, absent) => labelled(key, form.select(...at(key), named(names), { absent }));
    const fields = fieldRow(
      "div.rule.toleration",
      { "data-item": true },
      input("key", READ.text),
      select("operator", ["Equal", "Exists"], "(Equal)"),
      input("value", READ.text),
      select("effect", EFFECTS, "(any)"),
      input("tolerationSeconds", READ.amount),
      remove(index),
    );
    return form.slot(["tolerations", index], fields);
  };
  return [h("div.optional", (form.get(["tolerations"]) ?? []).map(row)), form.slot(["tolerations"], add)];
}
