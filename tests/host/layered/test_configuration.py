from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from kinetab import DataSet, KinetabError, Recording, Signal
from kinetab.layered import read_config, train_layers
from kinetab.layered.sensors import plan_sensors

PRESENCE_LAYER = '[layers.presence]\nlabels = ["in", "out"]\n'


def create_rule_config(body):
    return f"{PRESENCE_LAYER}[layers.top]\nrules = '''\n% a comment\ninitiatedAt(on,T) :- {body}.'''"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "layers: describe"),
        ("[layers.a\n", "not valid TOML.*line 1"),
        ("[layer.a]", "unknown key 'layer'; did you mean 'layers'"),
        ("[[layers]]\nname = 'a'", "layers: must be a table"),
        ("[layers]\nmethod = 'crf'", r"layers.method: .*\[layers.NAME\]"),
        ("[layers.a]\nmax-bytes = 1", "layers.a: unknown key 'max-bytes'; did you mean 'max_bytes'"),
        ("[layers.a]\ntraner = 'veb'", "layers.a: unknown key 'traner'; did you mean 'trainer'"),
        ("[layers.a]\nmethod = 'dwt'", "layers.a.method: unknown method 'dwt'; did you mean 'dtw'"),
        ("[layers.a]\nmax_bytes = 'big'", "layers.a.max_bytes: must be a size such as"),
        ("[layers.a]\nmax_bytes = true", "layers.a.max_bytes: must be a valid integer"),
        ("[layers.a]\nmethod = 'rule'", "layers.a.method: unknown method 'rule'; did you mean 'rules'"),
        ("[layers.a]\nname = 'b'", "layers.a: unknown key 'name'"),
        ("[layers.a]\nmethod = 'dtw'\nframes = 99", "layers.a.frames: must be less than or equal to 48, not 99"),
        ("[layers.a]\ndoubt = 0.1", "layers.a: doubt=0.1 requires unknown=True"),
        ("[layers.a]\nlabels = [1.5]", "layers.a.labels: must be a list of names"),
        ("[layers.a]\nrules = 1", "layers.a.rules: must be a valid string"),
        ("[layers.a]\nrules = ''\nrules_file = 'a.lp'", "layers.a: set rules or rules_file, not both"),
        ("[layers.a]\nrules = ''\nconditions.dark = 5", "layers.a.conditions.dark: must be a valid string"),
        ("[layers.a]\nmax_delay = -1", "layers.a.max_delay: -1 is not a duration"),
        ("[layers.a]\nmax_delay = nan", "layers.a.max_delay: nan is not a duration"),
        ("[layers.a]\nsensors = ['ligth']", "layers.a.sensors: unknown sensor 'ligth'; did you mean 'light'"),
        ("[layers.a]\nlabels = ['in', 'otu']", "layers.a.labels: unknown label 'otu'; did you mean 'out'"),
        ("[layers.a]\nlabels = ['in']", "layers.a: .*one class only"),
        ("[layers.a]\nlabel_file = 'none.csv'", "layers.a.label_file: there is no file .*none.csv"),
        ("[layers.a]\nrules_file = 'none.lp'", "layers.a.rules_file: cannot read .*none.lp"),
        ("[layers.a]\nmethod = 'rules'", "layers.a: give it rules, or labels"),
        (PRESENCE_LAYER + "trainer = 'vab'", "layers.presence.trainer: unknown trainer 'vab'; did you mean 'veb'"),
        (PRESENCE_LAYER + "max_bytes = 50", "layers.presence: .*the limit is max_bytes=50"),
        (PRESENCE_LAYER + "max_delay = 0.1", "layers.presence: .*max_delay=0.1"),
        (
            PRESENCE_LAYER + "[sensors.s]\nchannels = ['nois']",
            "sensors.s: unknown channel 'nois'; did you mean 'noise'",
        ),
        (PRESENCE_LAYER + "[sensors.s]\nchannels = ['*']", "sensors.s: its channels are light and values"),
        (PRESENCE_LAYER + "[sensors.s]\nkind = 'value'", "sensors.s.kind: unknown kind 'value'; did you mean 'values'"),
        (PRESENCE_LAYER + "[sensors.s]\nchannels = ['noise']\nkind = 'audio'\nrate = 5", "sensors.s: an audio sensor"),
        ("step = '9 h'\n" + PRESENCE_LAYER, "step: 32400 s is 32400 samples"),
        (create_rule_config("time(T)") + "\nlayers = ['presense']", "layers.top.layers: .*did you mean 'presence'"),
        (
            create_rule_config("time(T)") + "\nconditions.dark = 'lihgt < 5'",
            "layers.top.conditions.dark: .*did you mean 'light'",
        ),
        (
            create_rule_config("time(T)") + "\nconditions.out = 'light < 5'",
            "layers.top.conditions.out: a label has this name",
        ),
        (
            create_rule_config("holdsAt(outt,T)"),
            "layers.top.rules:2: unknown label or condition 'outt'; did you mean 'out'",
        ),
        (create_rule_config("holdAt(out,T)"), "layers.top.rules:2: unknown condition 'holdAt'; did you mean 'holdsAt'"),
        (create_rule_config("holdsAt(out,T"), "layers.top.rules:2: syntax error"),
        (create_rule_config("holdsAt(out,T-1)"), "rules:2: a board cannot compute"),
        (create_rule_config("holdsAt(Out,T)"), "rules:2: .* has a variable"),
        (create_rule_config("heldFor(out,T)"), "rules:2: .* wrong number of arguments"),
        (create_rule_config('heldFor(out,"9 days",T)'), "rules:2: '9 days' is not a duration"),
        (create_rule_config('heldFor(out,"1e9 h",T)'), "rules:2: .* shorten it"),
        (create_rule_config("known(on,T)"), "rules:2: on is a label of this layer"),
        (create_rule_config("happenedAtLeast(out,99,5,T)"), "rules:2: the count in .* from 1 to 32"),
        (create_rule_config("time(T). happensAt(on,T)"), "rules:2: .*on"),
        (create_rule_config("time(T). backdate(onn,2)"), "rules:2: unknown fluent 'onn'; did you mean 'on'"),
        (create_rule_config('holdsAt("light < 0,5",T)'), "rules:2: .* is not a threshold"),
        (create_rule_config('holdsAt("light < 5 g",T)'), "rules:2: light is in lx, not g"),
        (create_rule_config('holdsAt("mean(light, 5 s) < 5",T)'), "rules:2: .* the nearest is 4 s"),
        (create_rule_config("time(T). terminatedAt(onn,T)"), "rules:2: .*'onn'; did you mean 'on'"),
        (create_rule_config("time(T). dark(1)"), "rules:2: a layer takes only"),
        (
            create_rule_config("holdsAt(out,T)") + "\n[layers.too]\nlabels = ['in', 'out']",
            r"write presence\(out\) or too\(out\)",
        ),
        (
            create_rule_config("holdsAt(out,T)").replace("]\n[", "]\nmethod = 'dtw'\n["),
            "out is a gesture.* write happensAt",
        ),
    ],
)
def test_error_names_the_file_the_key_and_the_nearest_valid_name(text, message, room_dataset, tmp_path):
    (tmp_path / "kinetab.toml").write_text(text)
    with pytest.raises(KinetabError, match=f"kinetab.toml: .*{message}"):
        train_layers(room_dataset, tmp_path / "kinetab.toml")


def test_byte_order_mark_and_crlf_are_accepted(tmp_path):
    file = tmp_path / "kinetab.toml"
    file.write_text(create_rule_config("holdsAt(out,T)"))
    expected = read_config(file)
    file.write_text(create_rule_config("holdsAt(out,T)"), encoding="utf-8-sig", newline="\r\n")
    assert read_config(file) == expected


def test_declared_sensor_selects_channels_and_unused_sensors_are_omitted(room_dataset):
    layers = {"top": {"rules": 'initiatedAt(loud,T) :- holdsAt("noise > 0.5",T).'}}
    model = train_layers(room_dataset, {"sensors": {"ear": {"channels": ["n*"]}}, "layers": layers})
    assert [(sensor.name, [channel.name for channel in sensor.channels]) for sensor in model.sensors] == [
        ("ear", ["noise"])
    ]


def test_max_bytes_is_divided_among_the_layers(room_dataset):
    layers = {name: {"labels": ["in", "out"]} for name in ("one", "two")}
    assert len(train_layers(room_dataset, {"layers": layers}, max_bytes=1100).data) <= 1100


def test_rules_can_refer_to_the_unknown_label(room_dataset):
    lower = {"labels": ["in", "out"], "unknown": True, "max_bytes": 1500}
    model = train_layers(
        room_dataset, {"layers": {"lower": lower, "top": {"rules": "initiatedAt(odd,T) :- holdsAt(unknown,T)."}}}
    )
    assert model.layers[0].labels.index("unknown") == model.layers[1].stages[0].words[3]


@pytest.mark.parametrize(
    ("rates", "step", "expected_rates"),
    [
        ({"ax": 50, "audio": 8000, "light": 10}, Fraction(1, 5), [50, 8000, 10]),
        ({"ax": 50, "light": 1}, Fraction(1, 2), [50, 2]),
        ({"ax": 64, "audio": 16000}, Fraction(3, 16), [64, 16000]),
        ({"ax": 52, "gx": 104}, Fraction(1, 2), [52, 104]),
        ({"heat": 1 / 60, "light": 1 / 10}, Fraction(10), [Fraction(1, 10)] * 2),
    ],
)
def test_step_gives_every_sensor_an_integer_sample_count(rates, step, expected_rates):
    values = np.linspace(0, 1, 50, dtype=np.float32)[:, None]
    signals = tuple(Signal(name, (name,), ("",), rate, values) for name, rate in rates.items())
    config = read_config({"layers": {"a": {}}})
    sensors, actual_step = plan_sensors(DataSet((Recording("r", signals),)), config)
    assert (actual_step, [sensor.rate for sensor in sensors]) == (step, expected_rates)
    assert plan_sensors(DataSet((Recording("r", signals),)), replace(config, step=Fraction(1)))[1] == 1


def test_path_setting_is_relative_to_the_configuration(tmp_path):
    (tmp_path / "kinetab.toml").write_text("[layers.word]\nmethod = 'gesture-hmm'\nnoise = 'sounds/street'")
    (layer,) = read_config(tmp_path / "kinetab.toml").layers
    assert layer.settings.noise == tmp_path / "sounds" / "street"
    assert layer.describe_settings()["noise"] == "street"
