// The sections of a policy, each with the cards of its form.

import { h } from "../dom.js";
import { card, prose } from "../parts.js";
import { READ } from "./fields.js";
import { amountKeys } from "./grants.js";
import { exceptionsCards, loansCards } from "./lists.js";
import { keyedMap } from "./maps.js";
import { poolCards } from "./pools.js";
import { scopeCards } from "./scope.js";

const INHERITS = "An empty field inherits the value shown in grey. `null` unsets it.";

function pricesCards(form) {
  const prices = keyedMap(form, [], "price", {
    suggestions: amountKeys(),
    read: READ.price,
    placeholder: "Add a profile",
  });
  return card("Price of an hour", prose("`slices` is for the other MIG profiles"), h("div.body", prices));
}

export const SECTIONS = {
  cluster: {
    title: "Cluster",
    lead: "What holds everywhere, unless a narrower scope says otherwise.",
    cards: scopeCards,
  },
  loans: {
    title: "Loans",
    lead: "A loan raises one project's grant for a time, and lowers another's.",
    cards: loansCards,
  },
  exceptions: {
    title: "Exceptions",
    lead: "An exception lifts one rule in one namespace, for a time.",
    cards: exceptionsCards,
  },
  prices: { title: "Prices", lead: "What `migwarden report` charges, in any one currency.", cards: pricesCards },
  tiers: { title: "Tier", lead: INHERITS, cards: scopeCards },
  departments: { title: "Department", lead: INHERITS, cards: scopeCards },
  projects: { title: "Project", lead: INHERITS, cards: scopeCards },
  nodePools: { title: "Node pool", lead: "Nodes that a scope can list for its GPU pods.", cards: poolCards },
};

export const nounOf = (section) => SECTIONS[section].title.toLowerCase();
