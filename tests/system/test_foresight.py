"""where --explain, plan and simulate."""
import json
import math
import re

import pytest
import yaml

from harness.daemon import evenkeel

pytestmark = pytest.mark.one_thread

TEN = [f"127.0.0.1:{9001 + n}" for n in range(10)]


@pytest.fixture
def file(folder):
    def write(backends, name="f.yaml", **pool):
        (folder / name).write_text(yaml.safe_dump({"pools": {"app": {"backends": backends,
                                                                     **pool}}}))
        return folder / name
    return write


@pytest.fixture
def plan(file):
    def compare(old, new, *flags, **pool):
        result = evenkeel("plan", file(old, "old.yaml", **pool), file(new, "new.yaml", **pool),
                          *flags)
        assert result.returncode == 0, result.stderr
        moved, least = re.search(r"([\d.]+)% of keys move.* is ([\d.]+)%", result.stdout).groups()
        return float(moved), float(least), result.stdout
    return compare


@pytest.fixture
def simulate(file):
    def run(*flags, backends=TEN, **pool):
        result = evenkeel("simulate", "-c", file(backends, **pool), "app", "--json", *flags)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["pickers"]
    return run


@pytest.mark.parametrize("balance", ["ketama", "jump", "rendezvous", "double_modulo"])
def test_explain_lists_where_a_key_goes_as_backends_fail(file, balance):
    path = file(TEN[:4], balance=balance)
    _, owner, rest = evenkeel("where", "-c", path, "app", "--explain",
                              "k").stdout.strip().split("\t")
    order = [owner, *rest.removeprefix("then ").split(", ")]
    assert sorted(order) == TEN[:4]
    for count, expected in enumerate(order):
        downs = [f"--down={name}" for name in order[:count]]
        assert evenkeel("where", "-c", path, "app", *downs, "k").stdout == f"k\t{expected}\n"


@pytest.mark.parametrize("balance", ["ketama", "rendezvous"])
def test_plan_shows_that_a_removal_moves_only_its_own_keys(plan, balance):
    moved, least, report = plan(TEN, TEN[:4] + TEN[5:], balance=balance)
    assert f"pools.app.backends.{TEN[4]}: removed" in report and "warning" not in report
    assert least == 10 and re.search(rf"{TEN[4]} +{moved}% +-", report)


def test_plan_warns_when_jump_loses_a_middle_line_and_its_advice_works(plan):
    moved, _, report = plan(TEN, TEN[:4] + TEN[5:], balance="jump")
    assert moved > 50 and "'weight: 0'" in report
    moved, _, report = plan(TEN, [*TEN[:4], {"address": TEN[4], "weight": 0}, *TEN[5:]],
                            balance="jump")
    assert moved == pytest.approx(10, abs=0.3) and "warning" not in report


def test_plan_knows_that_keys_follow_names(plan):
    named = [{"address": address, "name": f"n{n}"} for n, address in enumerate(TEN)]
    assert "keep the old one with 'name:'" in plan(TEN, named, balance="ketama")[2]
    assert plan(named, [{**named[0], "address": "127.0.0.1:1"}, *named[1:]],
                balance="ketama")[0] == 0


def test_plan_counts_the_operators_own_keys(plan, folder):
    (folder / "keys").write_text("1\r\n2\r\n\r\n7\r\n8")

    def shards(edge):
        return [{"address": TEN[0], "range": f"1-{edge}"},
                {"address": TEN[1], "range": f"{edge + 1}-"}]
    assert plan(shards(5), shards(7), "--keys", folder / "keys", balance="range")[:2] == (25, 25)


def test_random_picks_over_exponential_servers_match_queueing_theory(simulate):
    found = simulate("--picker=random", "--slots=1", "--spread=exponential", "--utilisation=0.5",
                     "--requests=300000")["random"]
    assert [found["mean_ms"], found["p50_ms"], found["p99_ms"]] == pytest.approx(
        [20, 20 * math.log(2), 20 * math.log(100)], rel=0.04)


@pytest.mark.large
def test_with_late_reports_and_many_balancers_least_load_herds_and_p2c_does_not(simulate):
    def p99s(delay):
        found = simulate("--picker=least_load", "--picker=p2c", "--balancers=100", "--slots=1",
                         f"--report-delay={delay}", "--requests=30000")
        return found["least_load"]["p99_ms"], found["p2c"]["p99_ms"]
    least_load, p2c = p99s("300ms")
    assert least_load > 1.5 * p2c
    least_load, p2c = p99s("2ms")
    assert least_load < p2c


def test_a_simulation_is_seeded_and_shows_trouble(simulate):
    flags = ["--requests=50000", "--slow=1", f"--failing={TEN[1]}=0.5", "--skew=1.1"]
    found = simulate(*flags)
    assert found == simulate(*flags) != simulate(*flags, "--seed=2")
    uncontrolled = simulate(*flags, "--picker=round_robin", overload="off")["round_robin"]
    assert found["p2c"]["p99_ms"] < found["round_robin"]["p99_ms"] < uncontrolled["p99_ms"] / 10
    assert found["jump"]["imbalance"] > 1.5 and 0 < found["round_robin"]["error_rate"] < 0.05


SURGE = ["--picker=smooth_wrr", "--service-time=50ms", "--utilisation=0.5", "--requests=5000"]


def test_a_simulated_surge_is_shed_unless_overload_is_off(simulate):
    found = simulate(*SURGE, "--surge=2", backends=TEN[:4])["smooth_wrr"]
    assert found["goodput"] > 0.95 and found["shed_rate"] > 0.4 and found["recovery_ms"] < 2000
    found = simulate(*SURGE, "--surge=2", backends=TEN[:4], overload="off")["smooth_wrr"]
    assert found["goodput"] < 0.3 and found["shed_rate"] == 0 and found["recovery_ms"] > 10000


def test_a_simulated_surge_spares_high_priority(simulate):
    found = simulate(*SURGE, "--surge=3", "--high-priority=0.15")["smooth_wrr"]
    assert found["high_priority_error_rate"] < 0.01 and found["error_rate"] > 0.6


def test_a_simulated_backend_can_freeze(simulate):
    assert simulate(*SURGE, "--frozen=1")["smooth_wrr"]["gave_up_rate"] < 0.02
    assert simulate(*SURGE, "--frozen=1", overload="off")["smooth_wrr"]["gave_up_rate"] > 0.09


def test_simulate_draws_bars_and_explains_a_wrong_flag(file):
    table = evenkeel("simulate", "-c", file(TEN), "app", "--requests=1000").stdout
    assert re.search(r"smooth_wrr \*.* #+\n", table)
    result = evenkeel("simulate", "-c", file(TEN), "app", "--utilisation=70")
    assert result.returncode == 2 and "from 0.01 to 2" in result.stderr


def test_plan_gives_settings_and_shares_as_json(file):
    old, new = file(TEN[:2], "old.yaml", balance="jump"), file(TEN[:1], balance="jump")
    report = json.loads(evenkeel("plan", old, new, "--json").stdout)
    assert report["settings"] == [f"pools.app.backends.{TEN[1]}: removed"]
    [pool] = report["pools"]
    assert pool["moved"] / pool["keys"] == pytest.approx(0.5, abs=0.01) and not pool["warning"]
    assert [backend["new_share"] for backend in pool["backends"]] == [1, None]
