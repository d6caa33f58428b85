"""`migwarden why`."""

from typing import TYPE_CHECKING, Annotated

import typer

from migwarden.cli import options
from migwarden.errors import UserError

if TYPE_CHECKING:
    from migwarden.cluster.api import Api


def why(
    words: Annotated[list[str] | None, typer.Argument(metavar="[KIND/NAME]", show_default=False)] = None,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """Tell why a pod or workload is not running, and what to do.

    Without a name, show what the namespace may use and what is free. This needs no policy file, and only the role
    edit in the namespace. The exit status is 1 if something is not running.
    """
    import asyncio

    from migwarden.cluster.api import connect
    from migwarden.kube.naming import check_namespace

    # As kubectl, it takes KIND NAME too.
    kind, slash, name = "/".join(words or ()).rpartition("/")
    if words and (not name or "/" in kind or (slash and not kind)):
        raise UserError("Name one object, as in `migwarden why job/train`.")

    async def tell() -> bool:
        async with connect(kubeconfig, context) as api:
            home = namespace or api.credentials.namespace
            check_namespace(home)
            as_json = output is options.Output.JSON
            return await (
                _of_object(api, home, kind or "pod", name, as_json) if words else _of_namespace(api, home, as_json)
            )

    raise typer.Exit(int(not asyncio.run(tell())))


async def _of_namespace(api: "Api", namespace: str, as_json: bool) -> bool:
    from migwarden.cli import terminal, why_text
    from migwarden.cluster import questions

    answer = await questions.ask(api, namespace)
    if as_json:
        terminal.as_json(
            {"namespace": namespace, "user": answer.user, "offers": answer.offers, "bounds": answer.bounds}
        )
    else:
        why_text.of_room(namespace, answer)
    return True


async def _of_object(api: "Api", namespace: str, kind: str, name: str, as_json: bool) -> bool:
    from migwarden.cli import terminal, why_text
    from migwarden.cluster import questions
    from migwarden.reports.why import causes, family

    contents = await family.read(api, namespace, kind)
    # After the pods were read, so that the service knows each of them.
    try:
        answer = await questions.ask(api, namespace)
    except questions.NoAnswerError as error:
        answer = None
        terminal.note(f"{error} So this tells only what Kubernetes knows.")
    diagnosis = causes.diagnose(contents, namespace, kind, name, answer)
    if as_json:
        terminal.as_json(diagnosis)
    else:
        why_text.of_diagnosis(diagnosis)
    return diagnosis.running
