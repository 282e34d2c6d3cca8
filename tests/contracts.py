"""The import contract that `import-linter` has no type for."""

from pkgutil import resolve_name

from importlinter import Contract, ContractCheck, output

from bot.bundled import BUNDLED


def package_of(module):
    return ".".join(module.split(".")[:3])


class RequiresContract(Contract):
    """A feature imports another only if it names it in `requires`, and only from the top of that one's package."""

    def check(self, graph, verbose):
        allowed = {
            package_of(name.partition(":")[0]): {package_of(each.__module__) for each in resolve_name(name).requires}
            for name in BUNDLED
        }
        broken = [
            f"{module} -> {imported}"
            for module in sorted(graph.find_descendants("bot.features"))
            for imported in sorted(graph.find_modules_directly_imported_by(module))
            if imported.startswith(("bot.features.", "bot.builtin."))
            and package_of(imported) != package_of(module)
            and imported not in allowed.get(package_of(module), ())
        ]
        return ContractCheck(kept=not broken, metadata={"broken": broken})

    def render_broken_contract(self, check):
        for line in check.metadata["broken"]:
            output.print_error(line)
