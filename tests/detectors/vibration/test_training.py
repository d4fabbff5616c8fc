from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis

from limphome.core.errors import InputError
from limphome.detectors import detect_in, fit
from limphome.detectors.methods.lstm_ae import anomaly_scores
from limphome.recordings import FaultLabel, read, read_all

LATE_DAMAGE = {"imbalance": np.where(np.arange(40_000) < 25_000, 0.3, 3.0)}


def test_parts_and_their_sensors_are_found_by_name(orders):
    assert orders.targets == ("port", "starboard")
    assert orders.channels[:2] == ("port.vibration_mps2", "port.shaft_radps")
    assert orders.units == ("m/s^2", "rad/s") * 2
    assert (orders.rate_hz, orders.vehicle) == (1000, "test boat")


def test_a_users_columns_are_recognised_or_asked_for(shake, recording):
    signal, speed_hz = shake(0)
    others = dict.fromkeys(("volts", "amps", "temperature"), signal[::-1])
    assert fit("orders", [recording({"Acc": signal, "Motor RPM": 60 * speed_hz} | others)]).channels == (
        "Acc",
        "Motor RPM",
    )
    unnamed = [recording({"ch1": signal, "rpm": 60 * speed_hz} | others)]
    with pytest.raises(InputError, match="--channels"):
        fit("orders", unnamed)
    assert fit("orders", unnamed, channels=["ch1", "rpm"]).targets == ("propeller",)


def test_a_tachometer_that_misses_the_lines_is_not_used(shake, recording):
    signal, speed_hz = shake(0, speed_hz=60.0)
    assert fit("orders", [recording({"x": signal, "rpm": 60 * speed_hz})]).channels == ("x", "rpm")
    assert fit("orders", [recording({"x": signal, "rpm": 58 * speed_hz})]).channels == ("x",)


def test_a_labelled_fault_is_not_learnt_but_can_set_the_threshold(boat):
    label = (FaultLabel("port", "propeller_damage", 25.0),)
    faulty = [boat(seed, port=LATE_DAMAGE, faults=label) for seed in range(6)]
    intact = [boat(seed, faults=label) for seed in range(6)]
    np.testing.assert_array_equal(fit("orders", faulty).arrays["centre"], fit("orders", intact).arrays["centre"])

    detector = fit("orders", faulty, channels=["port.*"], threshold="precision-recall")
    found = detect_in(detector, boat(50, port=LATE_DAMAGE | {"speed_hz": 20.0}))
    assert (found.scores[0, found.t_s > 26] > 1).all()
    assert np.mean(found.scores[0, found.t_s < 25] > 1) < 0.1
    with pytest.raises(InputError, match="labelled fault of 'starboard'"):
        fit("orders", faulty, threshold="precision-recall")
    with pytest.raises(InputError, match=r"too little healthy running|needs the shaft speed"):
        fit("orders", [replace(faulty[0], faults=(FaultLabel("", "damage"),))])


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("order", {}, "Did you mean 'orders'"),
        ("orders", {"epochs": 3}, "no option 'epochs'"),
        ("orders", {"false_alarms_per_hour": 0}, "above 0"),
        ("orders", {"threshold": "precision"}, "precision-recall"),
        ("orders", {"channels": ["prot.vibration_mps2"]}, "port.vibration_mps2"),
        ("orders", {}, "too little healthy running"),
    ],
)
def test_bad_requests_are_named(boat, method, options, message):
    with pytest.raises(InputError, match=message):
        fit(method, [boat(0, 3)], **options)


def test_other_units_and_faster_rates_are_converted_and_the_rest_refused(no_tachometer, shake, recording):
    signal, _ = shake(9, 8, speed_hz=30, imbalance=1)
    plain = detect_in(no_tachometer, recording({"accel": signal}, units={"accel": "m/s^2"}))
    in_g = detect_in(no_tachometer, recording({"accel": np.repeat(signal, 2)[1:] / 9.80665}, 2000, {"accel": "g"}))
    np.testing.assert_allclose(in_g.scores, plain.scores, rtol=1e-3)
    assert plain.alarms
    with pytest.raises(InputError, match="at 500 Hz"):
        detect_in(no_tachometer, recording({"accel": signal}, 500, {"accel": "m/s^2"}))
    with pytest.raises(InputError, match="in counts"):
        detect_in(no_tachometer, recording({"accel": signal}, units={"accel": "counts"}))


def test_the_autoencoder_is_table_2_and_its_score_is_equation_5():
    from limphome.detectors.methods.lstm_ae.network import LstmAutoencoder

    counts = [
        sum(values.numel() for name, values in layer.named_parameters() if name != "bias_hh_l0")
        for layer in LstmAutoencoder().children()
    ]
    assert [count for count in counts if count] == [66_560, 49_408, 33_024, 98_816, 129]
    errors = np.random.default_rng(0).normal(size=(100, 30))
    mean, precision = errors.mean(axis=0), np.linalg.inv(np.cov(errors.T))
    expected = [mahalanobis(each, mean, precision) ** 2 for each in errors]
    np.testing.assert_allclose(anomaly_scores(errors, mean, precision), expected)


def test_where_no_shaft_is_found_only_the_autoencoder_works(recording):
    noise = np.random.default_rng(0).normal(size=(2, 40_000))
    with pytest.raises(InputError, match="needs the shaft speed"):
        fit("orders", [recording({"x": noise[0]})])
    detector = fit("lstm-ae", [recording({"x": noise[0]})], epochs=1)
    tone = 8 * np.sin(np.arange(40_000)) * (np.arange(40_000) > 30_000)
    (alarm,) = detect_in(detector, recording({"x": noise[1] + tone})).alarms
    assert 30 < alarm.t_s < 33


def test_real_damage_is_found_within_a_second_of_steady_running(shared_data):
    folder = shared_data / "propeller"
    detector = fit("orders", read_all(sorted(folder.glob("healthy-a/*-[12].csv.gz"))))
    for name in ("pwm30-3", "pwm50-3", "pwm30-3200hz"):
        assert detect_in(detector, read(folder / f"healthy-a/{name}.csv.gz")).alarms == []
        damaged = read(folder / f"damaged-a/{name}.csv.gz")
        rpm = damaged.channel("rpm")
        steady_s = rpm.t_s[np.argmax(rpm.values > 0.95 * np.quantile(rpm.values, 0.7))]
        assert steady_s < detect_in(detector, damaged).alarms[0].t_s < steady_s + 1


def test_real_damage_is_found_at_throttles_that_were_not_learnt(shared_data):
    folder = shared_data / "propeller"
    detector = fit("orders", read_all(sorted(folder.glob("healthy-a/pwm30-[12].csv.gz"))))
    for throttle in (20, 40, 50):
        for propeller, verdict in (("healthy-a", "no alarm"), ("damaged-a", "alarm")):
            found = detect_in(detector, read(folder / propeller / f"pwm{throttle}-3.csv.gz"))
            assert found.summary()["targets"]["propeller"]["verdict"] == verdict
