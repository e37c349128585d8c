from kinetab.link import connect
from kinetab.rules import RuleLearner, Source, Theory, compile_rules
from kinetab.rules.compiler.replay import FactReplay
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.rules.syntax.source import read_source
from tests.support import ROOT
from tests.support.boards import recognise_on_host, require_emulator, start_emulator
from tests.support.rules import collect_facts
from tools.board.cost import start_board_with_files

EXAMPLES = ROOT / "examples" / "caviar"


def test_a_learned_caviar_theory_gives_the_hosts_events(real_data):
    clips = sorted((real_data / "caviar").glob("*.lp"))
    theory = RuleLearner((), EXAMPLES / "background.lp", EXAMPLES / "modes.lp").fit(clips)
    compiled, reasoner = compile_rules(theory, entities=6, rate=25), Reasoner(theory)
    with start_emulator() as port, connect(port) as board:
        for clip in map(read_source, (clips[18], clips[20], clips[22])):
            replay = FactReplay(compiled, reasoner, clip)
            records = list(board.recognise_stream(compiled.model, [replay.rows]))
            assert records == recognise_on_host(compiled.model, [replay.rows])
            assert collect_facts(replay.run_model(lambda _, records=records: records)) == collect_facts(
                reasoner.infer(clip, ["causal"])[0]
            )


APPLICATION = """
import micropython
from kinetab_runtime.facts import Facts
from kinetab_runtime.image import read_image
from kinetab_runtime.recognizer import Recognizer
def application():
    facts = Facts(Recognizer(read_image(open("model.ktab", "rb"))))
    seen = [None] * 6
    micropython.heap_lock()
    for time in range(6):
        if time < 4:
            facts.put("gap(X,Y,V,T)", 17, 42, value=50 - 15 * time)
        else:
            facts.leave(17)
        if facts.step():
            seen[time] = facts.entity(0, 1)
    micropython.heap_unlock()
    return seen
"""


def test_an_application_asserts_facts_with_the_heap_locked():
    require_emulator()
    model = compile_rules(Theory(Source("initiatedAt(meet(X,Y),T) :- gap(X,Y,D,T), D <= 30."))).model
    with start_board_with_files({"model.ktab": model.data}) as repl:
        repl.run_code(APPLICATION)
        assert repl.evaluate_expression("application()") == [None, None, None, 42, 42, None]
