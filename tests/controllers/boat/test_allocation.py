import math

import numpy as np
import pytest
from scipy.optimize import minimize

import limphome
from limphome.controllers.boat.allocation import ThrustAllocator, follow_plan, replan, set_up_allocator, slew
from limphome.core.compiler import jit

SLACK = (1e-2, 1e-2, 1e-3)
UNIT = limphome.load_vehicle("milliampere").thrusters[0].model_dump()


@jit  # not cached, since benchmarks/boat_peers.py runs this file under another name
def _settle(allocators, demand, ticks, commands_rad):
    allocator = allocators[0]
    for tick in range(ticks):
        replan(allocator, demand, 0.0, 0.05)
        follow_plan(allocator, demand, 0.05)
        for slot in range(allocator.thruster_count, allocator.planner.count):
            slew(allocator.gears[slot], 0.05)
        commands_rad[tick] = allocator.gears[allocator.thruster_count].command_rad


def allocator_of(vehicle, slack=SLACK):
    allocators = ThrustAllocator.zeros(1)
    set_up_allocator(allocators[0], vehicle, slack)
    return allocators


def settle(allocators, demand, ticks=400):
    """Returns the first gear's commands."""
    commands_rad = np.zeros(ticks)
    _settle(allocators, tuple(map(float, demand)), ticks, commands_rad)
    return commands_rad


def random_thruster(random, index):
    gear, travel_deg = {"lag_s": 0.2, "rate_degps": 35}, random.uniform(30, 150)
    steering = [gear | {"endless": True}, gear | {"travel_deg": travel_deg}, None][random.integers(3 if index else 2)]
    place = {"x_m": random.uniform(-2.4, 2.4), "y_m": random.uniform(-1, 1), "direction_deg": random.uniform(-90, 90)}
    speeds = {"max_rpm": random.uniform(600, 900), "max_astern_rpm": random.choice([0, 600, 600])}
    return UNIT | place | speeds | {"name": f"t{index}", "steering": steering}


def cost_beside_optimum(seed):
    """Ours and SLSQP's best of several starts, for a random layout with a random fault and demand."""
    random = np.random.default_rng(seed)
    thrusters = [random_thruster(random, index) for index in range(random.integers(2, 6))]
    vehicle = limphome.load_vehicle("milliampere", {"thrusters": thrusters})
    allocators, count, demand = allocator_of(vehicle), len(thrusters), random.uniform(-0.6, 0.6, 3) * random.random()
    models, gears = allocators["thrusters"][0, :count], allocators["gears"][0]
    fault, faulty = random.choice(["none", "dead", "weak", "jammed"]), random.integers(count)
    if fault == "dead":
        models["low_radps"][faulty] = models["high_radps"][faulty] = 0
    elif fault == "weak":
        models["effectiveness"][faulty] = random.uniform(0.2, 0.8)
    elif fault == "jammed":
        gears["low_rad"][count] = gears["high_rad"][count] = random.uniform(-0.5, 0.5)
    settle(allocators, demand)

    limits_n = np.array([vehicle.thrust_limits_n(each) for each in vehicle.thrusters])
    rated_n, slots = limits_n[:, 1], models["law"]["steering"]
    x_m, y_m, direction_deg = np.array([(each.x_m, each.y_m, each.direction_deg) for each in vehicle.thrusters]).T

    def cost(values):
        push_n, angle = values[:count] * rated_n * models["effectiveness"], values[count:] + np.radians(direction_deg)
        ahead, aside = push_n * np.cos(angle), push_n * np.sin(angle)
        given = np.array([ahead.sum(), aside.sum(), x_m @ aside - y_m @ ahead]) / vehicle.greatest_effort[[0, 0, 2]]
        return np.sum((given - demand) ** 2 / SLACK) + values[:count] @ values[:count]

    bounds = list(limits_n / rated_n[:, None] * (models["high_radps"] > 0)[:, None])
    bounds += [np.clip(gears[["low_rad", "high_rad"]][slot].item(), -7, 7) * (slot > 0) for slot in slots]
    low, high = np.transpose(bounds)
    best = min(minimize(cost, random.uniform(low, high), method="SLSQP", bounds=bounds).fun for _ in range(6))
    ours = np.concatenate([models["thrust_n"] / rated_n, gears["angle_rad"][slots] * (slots > 0)])
    assert np.all((low - 1e-6 <= ours) & (ours <= high + 1e-6))
    return cost(ours), best


def test_it_settles_where_a_general_optimiser_does():
    ours, best = np.transpose([cost_beside_optimum(seed) for seed in range(40)])
    assert np.mean(ours <= 1.02 * best + 1e-3) >= 0.9
    assert np.median(ours / best) == pytest.approx(1, abs=1e-3)


def test_a_gear_is_never_commanded_faster_than_it_slews():
    commands_rad = settle(allocator_of(limphome.load_vehicle("milliampere")), (0, 0.4, 0))
    assert np.degrees(np.abs(np.diff(np.unwrap(commands_rad))).max()) / 0.05 == pytest.approx(35)
    assert math.degrees(commands_rad[-1]) == pytest.approx(90, abs=0.1)


def test_on_station_idle_azimuths_push_against_each_other_and_so_answer_sooner():
    shortfalls = []
    for bias in (0, 0.15):
        allocators = allocator_of(limphome.load_vehicle("milliampere"), (1e-4, 1e-3, 1e-7))
        allocators["bias"] = bias
        settle(allocators, (0, 0, 0))
        assert np.abs(allocators["shortfall"]).max() < 1e-3
        settle(allocators, (0, 0.04, 0), ticks=20)
        shortfalls.append(abs(allocators["shortfall"][0, 1]))
    assert shortfalls[1] < 0.5 * shortfalls[0]
