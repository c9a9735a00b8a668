import json

import pytest
from commandline import autotune

from autotune.core.errors import InputError
from autotune.measure import machine
from autotune.measure.platforms import platform_for

P4_ENV = {"NCCL_BUFFSIZE": "8388608", "NCCL_P2P_NET_CHUNKSIZE": "524288"}
P5_ENV = P4_ENV | {
    "NCCL_NVLSTREE_MAX_CHUNKSIZE": "524288",
    "NCCL_NVLS_CHUNKSIZE": "524288",
    "NCCL_NET_FORCE_FLUSH": "0",
}


def facts(instance_type):
    found = platform_for(instance_type)
    return found.accelerator, found.efa, found.fp64, found.protocol, found.domain_per_thread, found.env


@pytest.fixture
def own_table(home):
    home.mkdir()
    return home / "platforms.toml"


@pytest.mark.parametrize(
    ("instance_types", "expected"),
    [
        ("p3dn.24xlarge p5.4xlarge g5.8xlarge g5.48xlarge", ("nvidia", True, True, "SENDRECV", False, {})),
        ("p4d.24xlarge p4de.24xlarge", ("nvidia", True, True, "SENDRECV", False, P4_ENV)),
        ("p5.48xlarge p5e.48xlarge p5en.48xlarge", ("nvidia", True, True, "RDMA", False, P5_ENV)),
        ("p6-b200.48xlarge p6e-gb200.36xlarge p10.48xlarge", ("nvidia", True, True, "RDMA", False, P5_ENV)),
        (
            "p3.2xlarge g5.xlarge g5.4xlarge g5g.16xlarge g6e.2xlarge",
            ("nvidia", False, True, None, False, {}),
        ),
        ("trn1.32xlarge trn1n.32xlarge", ("neuron", True, False, "RDMA", True, {})),
        ("inf1.24xlarge", ("neuron", True, False, "SENDRECV", True, {})),
        ("trn2.48xlarge trn2u.48xlarge trn3.48xlarge", ("neuron", True, False, "RDMA", True, {})),
        ("trn1.2xlarge inf1.xlarge inf2.xlarge inf2.48xlarge", ("neuron", False, False, None, False, {})),
        ("hpc6a.48xlarge hpc7g.4xlarge c7g.16xlarge c6i.metal", (None, True, True, None, False, {})),
        ("c7g.8xlarge c5.metal t4g.2xlarge", (None, False, True, None, False, {})),
    ],
)
def test_known_types(instance_types, expected, caplog):
    for instance_type in instance_types.split():
        assert facts(instance_type) == expected, instance_type
    assert not caplog.records


def test_a_new_member_of_a_family_gets_its_settings():
    done = autotune("platform", "inf2e.32xlarge", "--json")
    expected = {"accelerator": "neuron", "efa": True, "fp64": False, "protocol": "SENDRECV"}
    assert json.loads(done.stdout).items() >= {**expected, "domain_per_thread": True, "env": {}}.items()
    assert done.stderr == ""


def test_an_unknown_type_gets_safe_defaults_and_a_warning():
    done = autotune("platform", "g4ad.16xlarge", "--json")
    safe = {"accelerator": None, "efa": False, "protocol": None, "domain_per_thread": False, "env": {}}
    assert json.loads(done.stdout).items() >= safe.items()
    assert "warning: unknown instance type 'g4ad.16xlarge'" in done.stderr
    assert "platforms.toml" in done.stderr


def test_the_text_form_lists_the_settings():
    lines = autotune("platform", " ml.P4d.24xlarge").stdout.splitlines()
    assert lines[0].split() == ["instance", "type", "p4d.24xlarge"]
    assert "  NCCL_BUFFSIZE=8388608" in lines


@pytest.mark.parametrize(("firmware", "family"), [("trn1.32xlarge\n", "trn1"), ("ThinkPad X1\n", None)])
def test_this_machine_is_known_from_its_firmware(firmware, family, tmp_path, monkeypatch, caplog):
    (tmp_path / "product_name").write_text(firmware)
    monkeypatch.setattr(machine, "_PRODUCT_NAME", tmp_path / "product_name")
    assert platform_for(machine.instance_type()).family == family
    assert not caplog.records


def test_a_name_that_is_no_instance_type_is_refused():
    with pytest.raises(InputError, match=r"write it like p5\.48xlarge"):
        platform_for("p5 48xlarge")


def test_the_users_rows_come_first_and_the_first_match_wins(own_table):
    own_table.write_text(
        """
        [[platform]]
        match = 'p5\\.48xlarge|rack-\\d+'
        accelerator = "nvidia"
        env = { NCCL_BUFFSIZE = 4194304 }

        [[platform]]
        match = 'rack-7'
        accelerator = "neuron"
        """
    )
    assert platform_for("p5.48xlarge").env == {"NCCL_BUFFSIZE": "4194304"}
    assert platform_for("rack-7").accelerator == "nvidia"
    assert platform_for("p5e.48xlarge").env == P5_ENV


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[[platform]]\nmatch = 'a'\nprotocl = 'RDMA'",
            "row 1: unknown key 'protocl'; did you mean 'protocol'",
        ),
        ("[[platform]]\nmatch = 'a'\n[[platform]]\nefa = true", "row 2: match: this is required"),
        ("[[platform]]\nmatch = '(a'", "match: not a valid regular expression"),
        ("[[platform]]\nmatch = 'a'\nprotocol = 'TCP'", "protocol: should be 'RDMA' or 'SENDRECV'"),
        ("[[platform]]\nmatch = 'a'\nenv = { 'A=B' = 1 }", "'A=B' cannot be the name of a variable"),
        ("[platform]\nmatch = 'a'", "in double brackets"),
        ("[[platforms]]\nmatch = 'a'", "did you mean 'platform'"),
        ("match =", "not valid TOML"),
    ],
)
def test_a_wrong_table_names_its_file_and_the_cause(own_table, text, message):
    own_table.write_text(text)
    with pytest.raises(InputError) as error:
        platform_for("p5.48xlarge")
    assert str(own_table) in str(error.value)
    assert message in str(error.value)
