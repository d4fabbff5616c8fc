import pytest
from controllers import AttitudeLqr, StalledShaft

LQR = {"controller": AttitudeLqr, "variants": ["aided"]}


@pytest.mark.parametrize("wind_mps", [0, 5])
def test_the_lqr_flies_the_route(run_scenario, wind_mps):
    result = run_scenario("plane-healthy", LQR | {"weather.wind_mps": wind_mps})
    assert result.scores["aided"]["height_rms_m"] < 3


def test_my_detector_gets_the_aircraft_to_a_landing_site(run_scenario):
    mine = {"detector": StalledShaft, "variants": ["aided"], "require.detection_delay_s.max": 4}
    run_scenario("plane-engine-loss", mine, baseline=True)
