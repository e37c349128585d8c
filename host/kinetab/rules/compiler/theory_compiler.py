"""Compiles a relational theory for a board: grounded over entity slots, with facts that the application asserts."""

from dataclasses import dataclass
from fractions import Fraction

from kinetab.compile.image import compile_image
from kinetab.compile.rules import BUILTIN_REASONS, build_rules_stage
from kinetab.contract import Channel, Sensor
from kinetab.errors import KinetabError, Parameter
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.rules.compiler.groups import MAX_INSTANCES, GroupCompiler
from kinetab.rules.compiler.layout import PRESENT
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.rules.inference.theory import Theory
from kinetab.rules.syntax.analysis import CONSTRAINTS
from kinetab.rules.syntax.atoms import INITIALLY, FluentTerm, HeadVariable, Predicate
from kinetab_runtime.image import MAX_WORD
from kinetab_runtime.kernels.rules import SELECTOR

DEFAULT_ENTITIES = 4


@dataclass(frozen=True)
class CompiledRules:
    model: Model
    theory: Theory
    compiler: GroupCompiler
    patterns: list[FluentTerm]  # one per label

    @property
    def inputs(self) -> list[str]:
        """The names of the facts that the board cannot derive and that the application must assert."""
        return list(self.model.layers[0].notes["inputs"])


def compile_rules(
    theory: Theory, entities: int = DEFAULT_ENTITIES, rate: Fraction | float = 1, with_initial_states: bool = False
) -> CompiledRules:
    """Compile `theory` for at most `entities` simultaneous entities and `rate` time points per second.

    `initially(F)` becomes an input with `with_initial_states`, or if the theory defines initially/1.
    """
    _check_board_support(theory)
    if not 1e-5 <= rate <= 10_000:
        raise KinetabError(
            t"{Parameter('rate')} must be between 0.00001 and 10000 time points per second, not {float(rate):g}"
        )
    compiler = GroupCompiler(
        theory, entities, with_initial_states or Predicate(INITIALLY, 1) in theory.scope.predicates
    )
    layout, outputs = compiler.layout, [group for group in compiler.groups if group.kind < SELECTOR]
    if not outputs:
        raise KinetabError(f"{theory.source.name} has no initiatedAt rule, so there is nothing to compile")
    if layout.width > MAX_WORD or sum(len(group.instances) for group in compiler.groups) > MAX_INSTANCES:
        raise KinetabError(
            t"with {Parameter('entities', entities)} the theory does not fit a board, which allows {MAX_INSTANCES} "
            t"ground fluents and timers, and {MAX_WORD} words of input"
        )
    subjects = {
        layout.encode_subject(slots): ",".join(f"e{slot}" for slot in slots)
        for group in outputs
        for slots in group.instances
    }
    notes = {
        "method": "rules",
        "inputs": list(dict.fromkeys(fact.name for fact in layout.inputs.values() if fact.atom != PRESENT)),
        "reasons": [*BUILTIN_REASONS, *(rule.weighted_text for group in outputs for rule in group.rules)],
        "subjects": [subjects.get(subject, "") for subject in range(max(subjects, default=0) + 1)],
    }
    period = 1 / Fraction(rate).limit_denominator(100_000)
    sensor = Sensor("facts", "facts", layout.width / period, (Channel("facts", "", 0.0, 1.0),))
    patterns = [group.pattern for group in outputs]
    stages = layout.build_stage(), build_rules_stage(compiler.build_rule_groups())
    layer = Layer("rules", "rules", tuple(map(_format_label, patterns)), period, stages, notes, period)
    return CompiledRules(Model(compile_image([sensor], [layer])), theory, compiler, patterns)


def _check_board_support(theory: Theory) -> None:
    reasoner = Reasoner(theory)
    reasoner.check_causality()
    if not reasoner.supports("causal") or not theory.analysis.find_reachable([CONSTRAINTS]).isdisjoint(theory.fluents):
        raise KinetabError(
            f"{theory.source.name}: a board cannot run constraints on fluents, or weighted fluents that "
            "depend on each other"
        )


def _format_label(pattern: FluentTerm) -> str:
    return ":".join([pattern.name, *(str(term) for term in pattern.terms if not isinstance(term, HeadVariable))])
