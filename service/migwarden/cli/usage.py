"""`migwarden usage`."""

from migwarden.cli import options


def usage(
    policy: options.Policy = None,
    namespace: options.OnlyNamespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """Show how many GPUs are granted, used and present.

    The figures are given by profile, by project and by department. Without a policy file, they are those of your
    own namespace.
    """
    from migwarden.cli import live, tables, terminal
    from migwarden.cluster.questions import resolver_of
    from migwarden.reports import usage as report

    answer = None
    if options.has_policy(policy):
        resolver = options.load(policy).resolver
    else:
        [(namespace, answer)] = live.answers(kubeconfig, context, [namespace or ""]).items()
        resolver = resolver_of([answer])
    snapshot = live.snapshot(kubeconfig, context, namespace, namespace in resolver.policy.projects)
    counted = report.usage(snapshot, resolver)
    counted = report.with_nodes_of(answer, counted) if answer else counted
    if output is options.Output.JSON:
        terminal.as_json(counted)
    else:
        tables.of_usage(counted)
    if snapshot.runs(resolver) is False:
        terminal.note("The cluster does not run this policy, so these grants are not the ones in force.")
    if counted.unseen:
        terminal.note(f"You may not read {', '.join(counted.unseen)}, so figures are missing.")
