import json

import pytest

from kinetab.cli.main import main
from kinetab.model.model import load
from tools.bench.synthetic.planted_rules import generate_pump_facts

RULES = "1.5 initiatedAt(lit(X),T) :- happensAt(switched(X),T).\n"
FACTS = "time(0..5).\nlamp(l).\nhappensAt(switched(l),1).\nholdsAt(lit(l),2..5).\n"
MODES = "modeh(initiatedAt(lit(+lamp),+time)).\nmodeb(happensAt(switched(+lamp),+time)).\n"
INFER, LEARN = "infer r.lp f.lp --background b.lp", "learn f.lp --modes m.lp --background b.lp -o out.lp"


@pytest.fixture
def run_rules(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, text in {"r": RULES, "f": FACTS, "m": MODES, "b": "", **files}.items():
            (tmp_path / f"{name}.lp").write_bytes(text if isinstance(text, bytes) else text.encode())
        return main(["rules", *command.split()]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("command", "files", "message"),
    [
        (INFER, {"r": RULES + "\n2 initiatedAt(lit(X),T) :- lamp(X) time(T)."}, "r.lp:3: syntax error"),
        (INFER, {"f": FACTS + "lamp(m"}, "f.lp:5: syntax error"),
        (INFER, {"f": FACTS + "heat(l,1.5,3)."}, "f.lp:5: syntax error"),
        (INFER, {"f": FACTS + "lamp(é)."}, "f.lp:5: syntax error, unexpected character 'é'"),
        (INFER, {"f": FACTS + "lamp(X)."}, "f.lp:5: unsafe rule"),
        (INFER, {"f": FACTS + "time(1700000000000)."}, "f.lp:5: 1700000000000 is too large"),
        (INFER, {"f": b"\xff\xfe"}, "f.lp is not UTF-8"),
        (INFER, {"b": "%* open\n"}, "b.lp:1: syntax error"),
        (
            INFER,
            {"b": "% fine\ndark(X) :- not lamp(X)."},
            "b.lp:2: unsafe rule: no positive condition gives a value to X",
        ),
        (INFER, {"r": RULES + "initiatedAt(lit(X),T) :- not lamp(X), time(T)."}, "r.lp:2: unsafe rule"),
        (INFER, {"r": RULES + "terminatedAt(lit(X),T) :- lamp(X), Z > 1."}, "r.lp:2: unsafe rule"),
        (
            INFER,
            {"r": RULES + "terminatedAt(lit(X),T) :- lanp(X)."},
            "r.lp:2: no fact or rule defines lanp/1; did you mean lamp",
        ),
        (
            INFER,
            {"r": RULES + "terminatedAt(lit(X),T) :- lamp(X,T)."},
            "r.lp:2: no fact or rule defines lamp/2; check the number",
        ),
        (
            INFER,
            {"r": "\n" + RULES.replace("switched", "swicthed")},
            "r.lp:2: the event swicthed never happens; did you",
        ),
        (INFER, {"r": "1e9 " + RULES[4:]}, "r.lp:1: a weight is at most"),
        (INFER, {"r": "initiatedAt(lit)."}, "r.lp:1: the head must be"),
        (INFER, {"r": FACTS.replace("holdsAt", "shines")}, "r.lp has no initiatedAt rule"),
        (INFER, {"b": "holdsAt(lit(l),0)."}, "b.lp:1: this makes lit/1 hold directly"),
        (INFER, {"b": '#include "f.lp".'}, "b.lp:1: #include is not followed"),
        (INFER, {"b": ":- lamp(l)."}, "f.lp: the facts violate a constraint"),
        (INFER + " --max-atoms 5000", {"b": "n(0). n(X+1) :- n(X)."}, "exceeded the limit of 5,000 ground rules"),
        (INFER + " --max-atoms 5000", {"f": FACTS + "big(1..2000000000)."}, "f.lp: clingo exceeded the limit"),
        (INFER + " --max-atoms 5000", {"b": "n(1..999). no :- n(A), n(B), n(C), n(D), A+B+C+D < 0."}, "limit of 2 s"),
        (INFER.replace("f.lp", "gone.lp"), {}, "cannot read gone.lp"),
        (
            LEARN,
            {"m": MODES + "modeb(happensAt(swiched(+lamp),+time))."},
            "m.lp:3: the mode happensAt(swiched(+lamp),+time) matches no fact; did you mean switched",
        ),
        (LEARN, {"m": MODES + "modeb(lamp(+lamp"}, "m.lp:3: syntax error"),
        (LEARN, {"m": MODES + "modeb(lamp(X))."}, "m.lp:3: syntax error"),
        (LEARN, {"f": FACTS.replace("holdsAt(lit", "holdsAt(dim")}, "f.lp:4: no positive example of lit/1"),
        (LEARN, {"f": FACTS.replace("0..5", "0..1")}, "f.lp: no example of lit/1 lies on a time point"),
        ("learn f.lp --target lit/2", {}, "f.lp:4: no positive example of lit/2"),
        ("learn f.lp --target lit", {}, "such as moving/2"),
        ("learn f.lp", {}, "--target"),
        ("learn f.lp --target lit/1 -o f.lp", {}, "also an input"),
        ("evaluate r.lp f.lp --rate 0", {}, "must be a positive number"),
        (LEARN + " --delta 2", {}, "delta must be between"),
        (LEARN + " --folds 3", {}, "--folds 3 must be between 2 and"),
        (LEARN + " --plot p.png", {}, "add --folds"),
        ("evaluate r.lp f.lp --target lot/1", {}, "check --target"),
        ("compile r.lp -o m.ktab --entities 0", {}, "cannot compile for 0 entities"),
    ],
)
def test_bad_input_gives_one_message_with_its_location(run_rules, tmp_path, command, files, message):
    status, out, err = run_rules(command, **files)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert not (tmp_path / "out.lp").exists()


@pytest.mark.parametrize(("command", "name"), [(INFER, "r"), (INFER, "f"), (INFER, "b"), (LEARN, "m")])
def test_scripts_are_never_run(run_rules, tmp_path, command, name):
    status, _, err = run_rules(command, **{name: '\n#script (python)\nopen("ran", "w")\n#end.\n'})
    assert status == 1
    assert f"{name}.lp:2: embedded scripts are never run" in err
    assert not (tmp_path / "ran").exists()


def test_comments_strings_and_windows_files_are_read(run_rules):
    rules = '\ufeff% é #script 3 initiatedAt(\r\n%* two\r\nlines *% note("#include % é"). ' + RULES
    assert run_rules(INFER + " --inference probability", r=rules) == run_rules(INFER + " --inference probability")


def test_absent_event_is_only_a_warning(run_rules):
    status, out, err = run_rules(INFER, r=RULES + "terminatedAt(lit(X),T) :- happensAt(blown(X),T).")
    assert (status, out.count("holdsAt")) == (0, 4)
    assert "r.lp:2: the event blown never happens" in err


def test_continuous_intervals_span_files(run_rules):
    assert run_rules("infer r.lp f.lp g.lp --continuous --intervals", g="time(6..9).")[1] == "holdsAt(lit(l),2..9).\n"


def test_learn_infer_evaluate_and_compile(run_rules, tmp_path):
    files = {name: generate_pump_facts(seed, 600, noise=0).text for seed, name in enumerate("xyz")}
    assert run_rules("learn x.lp --target filling/2 -o first.lp --save state --save-modes found.lp", **files)[0] == 0
    assert run_rules("learn y.lp --resume state --modes found.lp -o rules.lp")[0] == 0
    assert "differs" in run_rules("learn y.lp --resume state --seed 4")[2]
    expected = {line for line in files["z"].splitlines() if line.startswith("holdsAt")}
    assert set(run_rules("infer rules.lp z.lp")[1].splitlines()) == expected
    assert set(run_rules("infer rules.lp z.lp --port sim")[1].splitlines()) == expected
    scores = json.loads(run_rules("evaluate rules.lp z.lp --json")[1])["filling/2"]
    assert (scores["tp"], scores["f1"], scores["causal"]["f1"]) == (len(expected), 1, 1)
    assert "happensAt(stop(X),T)" in run_rules("compile rules.lp -o m.ktab")[1].splitlines()
    assert load(tmp_path / "m.ktab").layers[0].labels == ("filling",)


def test_folds_and_their_plot(run_rules, tmp_path):
    files = {name: generate_pump_facts(seed, 400, noise=0).text for seed, name in enumerate("xyz")}
    (tmp_path / "folds.json").write_text('{"halves": [["x", "y.lp"], ["z"]], "other": [["x"], ["y"]]}')
    command = "learn x.lp y.lp z.lp --target filling/2 --json --plot f1.svg --folds folds.json"
    assert "choose one of halves, other" in run_rules(command, **files)[2]
    assert "z.lp in exactly one fold" in run_rules(command + " --split other")[2]
    scores = json.loads(run_rules(command + " --split halves")[1])["filling/2"]
    positives = [files["x"].count("holdsAt") + files["y"].count("holdsAt"), files["z"].count("holdsAt")]
    assert [fold["tp"] + fold["fn"] for fold in scores["folds"]] == positives
    assert scores["f1"] > 0.98
    assert "held-out F1" in (tmp_path / "f1.svg").read_text()
