"""The relational learner, which reads annotated facts and produces a rule file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from kinetab.atomic_write import write_atomically
from kinetab.errors import KinetabError, Parameter
from kinetab.learn.rules import OLED, ClauseSet, Settings, WoLED, create_learner, generate_permutations
from kinetab.learn.rules.exclusive import MIN_FLUENTS, ExclusiveLearner
from kinetab.learn.rules.selection import prefers_exclusive
from kinetab.learn.rules.timers import AtomKind
from kinetab.log import log_warning
from kinetab.progress import show_progress
from kinetab.rules.grounding.grounder import MAX_ATOMS
from kinetab.rules.inference.theory import Theory, iterate_sources, read_sources
from kinetab.rules.learning import checkpoint
from kinetab.rules.learning.bias import LanguageBias, LearningTarget, derive_bias, make_no_examples_error, parse_target
from kinetab.rules.learning.vocabulary import Vocabulary
from kinetab.rules.learning.writer import format_theory
from kinetab.rules.syntax.modes import parse_modes
from kinetab.rules.syntax.source import Source, SourceLike, read_source

MAX_PASSES = 100


class RuleLearner:
    """Learns rules for `targets`, such as "moving/2", from a sequence of files of annotated facts.

    Without `modes`, mode declarations are derived from the facts. The `rules` that a user wrote are kept and weighted.
    """

    def __init__(
        self,
        targets: str | Sequence[str] = (),
        background: SourceLike | Sequence[SourceLike] = (),
        modes: SourceLike | None = None,
        rules: SourceLike | None = None,
        settings: Settings | None = None,
        max_atoms: int = MAX_ATOMS,
    ) -> None:
        self.settings, self._max_atoms = settings or Settings(), max_atoms
        self._given_theory = Theory(Source("", "<no rules>") if rules is None else rules, background)
        self._modes = None if modes is None else read_source(modes)
        named_targets = [parse_target(target) for target in ([targets] if isinstance(targets, str) else targets)]
        heads = [head.predicate for head in parse_modes(self._modes).heads] if self._modes else []
        self.targets = list(dict.fromkeys(named_targets or heads or self._given_theory.fluents))
        if not self.targets:
            raise KinetabError(
                t"there is nothing to learn; name a fluent, such as moving/2, with {Parameter('targets')}"
            )
        if not self.settings.new_rules:
            for fluent in (fluent for fluent in self.targets if fluent not in self._given_theory.fluents):
                raise KinetabError(t"there are no rules for {fluent} to learn weights for; pass {Parameter('rules')}")
            if self.settings.method != "woled":
                raise KinetabError("OLED learns no weights; use WoLED")
        self._vocabulary: Vocabulary | None = None
        self._learners: list[WoLED | OLED] = []
        self._chain_learners: list[tuple[list[int], ExclusiveLearner]] = []  # each with the indices of its targets
        self._last_file = Source("", "the facts")

    @property
    def point_count(self) -> int:
        """The number of (ground fluent, time point) pairs processed so far for the first target."""
        return self._learners[0].point_count if self._learners else 0

    @property
    def modes(self) -> str:
        """The mode declarations in use, given or derived."""
        return self.vocabulary.bias.modes.text

    @property
    def vocabulary(self) -> Vocabulary:
        if self._vocabulary is None:
            raise KinetabError("the learner has seen no facts; call partial_fit first")
        return self._vocabulary

    def prepare(self, facts: SourceLike | Iterable[SourceLike]) -> RuleLearner:
        """Derive modes, thresholds and types from `facts`. The first call of `partial_fit` does this by default."""
        files = list(iterate_sources(facts))
        if not files:
            raise KinetabError("there are no facts to learn from; name at least one file")
        if self.settings.new_rules:
            bias = derive_bias(self.targets, self._given_theory, self._modes, files, self._max_atoms)
        else:
            patterns = [
                definition.pattern
                for definition in self._given_theory.definitions
                if definition.pattern.predicate in self.targets
            ]
            bias = LanguageBias(Source(""), {}, [LearningTarget(pattern, ()) for pattern in patterns], [])
        self._vocabulary = Vocabulary(bias, self._given_theory, self._max_atoms)
        self._learners = [
            create_learner(self.settings, definition.clauses) for definition in self._vocabulary.given_definitions
        ]
        if self.settings.method == "woled" and self.settings.new_rules and self.settings.style in ("auto", "exclusive"):
            min_size = MIN_FLUENTS if self.settings.style == "auto" else 2
            groups = [group for group in self._vocabulary.group_similar_targets() if len(group) >= min_size]
            self._chain_learners = [(group, ExclusiveLearner(self.settings)) for group in groups]
        return self

    def partial_fit(self, facts: SourceLike | Iterable[SourceLike]) -> RuleLearner:
        """Continue learning from `facts`, in the given order."""
        files = list(iterate_sources(facts))
        vocabulary = (self if self._vocabulary else self.prepare(files)).vocabulary
        with show_progress("learning", len(files)) as advance:
            for file in files:
                self._last_file = read_source(file)
                narrative = vocabulary.read_facts(self._last_file)
                for index, learner in enumerate(self._learners):
                    episodes, allowed = (
                        vocabulary.iterate_episodes(narrative, index),
                        vocabulary.get_allowed_literals(index),
                    )
                    kinds = vocabulary.get_atom_kinds(index)
                    if isinstance(learner, WoLED):
                        learner.partial_fit(episodes, allowed, kinds, vocabulary.modes.max_duration)
                    else:
                        learner.partial_fit(episodes, allowed & np.repeat(kinds != AtomKind.CLOCK, 2))
                for group, chain_learner in self._chain_learners:
                    allowed, kinds = vocabulary.get_allowed_literals(group[0]), vocabulary.get_atom_kinds(group[0])
                    chain_learner.partial_fit(vocabulary.iterate_joint_episodes(narrative, group), allowed, kinds)
                advance(1)
        return self

    def build_theory(
        self, passes: int = 0, facts: SourceLike | Iterable[SourceLike] = (), validate: bool = True
    ) -> Theory:
        """Return the current rules, after `passes` shuffled passes over `facts` that update only the weights.

        The learner is not modified. With `validate`, a mode or a predicate that no file matched is an error.
        """
        if not 0 <= passes <= MAX_PASSES:
            raise KinetabError(t"{Parameter('passes')} must be between 0 and {MAX_PASSES}, not {passes}")
        if validate:
            self.check_facts()
        files = list(iterate_sources(facts))
        final_learners = [learner.finalise() for learner in self._learners]
        with show_progress("refining weights", passes * len(files)) as advance:
            for order in generate_permutations(
                len(files), passes if self.settings.method == "woled" else 0, self.settings.seed
            ):
                for file_index in order:
                    narrative = self.vocabulary.read_facts(read_source(files[file_index]))
                    for index, final_learner in enumerate(final_learners):
                        final_learner.refine_weights(self.vocabulary.iterate_episodes(narrative, index))
                    advance(1)
        learned = [final_learner.get_clauses() for final_learner in final_learners]
        chains = [
            chain
            for group, learner in self._chain_learners
            if (chain := self._apply_chain(group, learner, learned, passes))
        ]
        for target, clauses in zip(self.vocabulary.bias.targets, learned, strict=True) if validate else ():
            if not any(clause.initiates for clause in clauses.clauses):
                remedy = "give more examples, or background knowledge that distinguishes them"
                log_warning(f"no rule was found that initiates {target.pattern}; {remedy}")
        return Theory(
            Source(format_theory(self.vocabulary, learned, chains), "<learned rules>"), self._given_theory.background
        )

    def _apply_chain(
        self, group: list[int], learner: ExclusiveLearner, learned: list[ClauseSet], passes: int
    ) -> list[int]:
        """If targets of `group` are better as one chain, replace their entries in `learned` and return them."""
        exclusive = learner.finalise(passes)
        separate = {column: learned[index] for column, index in enumerate(group)}
        if len(exclusive) < 2 or (
            self.settings.style == "auto" and not prefers_exclusive(learner.build_stream(), exclusive, separate)
        ):
            return []
        # A declaration names whole predicates, so their other patterns cannot keep rules of their own.
        names = {self.vocabulary.bias.targets[group[column]].pattern.name for column in exclusive}
        for column, index in enumerate(group):
            if self.vocabulary.bias.targets[index].pattern.name in names:
                learned[index] = exclusive.get(column, ClauseSet(()))
        return [group[column] for column in exclusive]

    def fit(self, facts: SourceLike | Iterable[SourceLike], passes: int = 0) -> Theory:
        files = list(iterate_sources(facts))
        return self.partial_fit(files).build_theory(passes, files)

    def check_facts(self) -> None:
        """Raise if the files so far have no positive example, or no fact for a predicate or a mode."""
        vocabulary = self.vocabulary
        vocabulary.name_checker.check_names()
        state = vocabulary.state
        for fluent in self.targets:
            if any(
                count
                for count, target in zip(state.positive_counts, vocabulary.bias.targets, strict=True)
                if target.pattern.predicate == fluent
            ):
                continue
            if not state.annotation_count or len(self.targets) > 1:
                raise make_no_examples_error(fluent, self._last_file, state.file_count)
            raise KinetabError(
                f"{self._last_file.name}: no example of {fluent} lies on a time point at which it can hold; "
                "check that time/1 covers the annotation, and that its entities have the head's types and are present"
            )
        vocabulary.check_modes()

    def require_same_task(
        self,
        targets: Sequence[str],
        background: Sequence[SourceLike],
        modes: SourceLike | None,
        rules: SourceLike | None,
        settings: Mapping[str, object],
    ) -> None:
        """Raise if an argument that is given differs from that of the saved learner."""
        texts = [source.text for source in read_sources(background)]
        matches = {
            "targets": not targets or [parse_target(target) for target in targets] == self.targets,
            "background": not background or texts == [source.text for source in self._given_theory.background],
            "modes": modes is None or self.modes.startswith(read_source(modes).text),
            "rules": rules is None or read_source(rules).text == self._given_theory.source.text,
            **{name: getattr(self.settings, name) == value for name, value in settings.items()},
        }
        for name in (name for name, is_equal in matches.items() if not is_equal):
            raise KinetabError(t"{Parameter(name)} differs from the saved learner's; omit it, or start a new learner")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that is needed to resume learning, including the background knowledge."""
        sources = [self._given_theory.source, self._given_theory.background]
        learned = [self.vocabulary.bias, self.vocabulary.state, self._learners, self._chain_learners]
        write_atomically(path, checkpoint.encode_checkpoint([self.targets, self.settings, *sources, *learned]))

    @classmethod
    def load(cls, path: str | os.PathLike[str], max_atoms: int = MAX_ATOMS) -> RuleLearner:
        try:
            with Path(path).open("rb") as file:
                targets, settings, rules, background, bias, state, learners, *later_fields = (
                    checkpoint.decode_checkpoint(file.read(checkpoint.MAX_BYTES))
                )
        except OSError as error:
            raise KinetabError(f"cannot read {path}: {error.strerror}") from error
        except ValueError as error:
            raise KinetabError(f"cannot resume from {path}: {error}; learn again from the start") from error
        learner = cls([str(target) for target in targets], background, None, rules, settings, max_atoms)
        learner._vocabulary, learner._learners = Vocabulary(bias, learner._given_theory, max_atoms, state), learners
        learner._chain_learners = later_fields[0] if later_fields else []
        return learner
