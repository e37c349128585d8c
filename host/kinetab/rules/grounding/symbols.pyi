import clingo

class RuleCounter:
    """Observes grounding, and exits the process with `exit_status` after more than `limit` ground rules."""

    def __init__(self, control: clingo.Control, limit: int, exit_status: int) -> None: ...
    @property
    def only_facts(self) -> bool: ...

class TableReader:
    """Converts atoms to rows of int64: a number is itself, and any other term is 2**32 plus its index in `names`."""

    names: list[str]
    def read(
        self, control: clingo.Control, model: clingo.Model | None, name: str, arity: int, is_wrapper: bool
    ) -> dict[tuple[str, int], bytes]:
        """Return the facts of one signature and its true atoms in `model`, keyed by name and column count.

        With `is_wrapper`, the first argument is unpacked and each of its names gets a table. An atom without arguments
        is stored as one column.
        """
