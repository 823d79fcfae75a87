"""The report in a real browser, and its size."""

import json
import os
import shutil

import msgspec
import numpy as np
import pytest

from emplan_ros.core.rig import standard_rig
from emplan_ros.reports.moment import ShownMoment
from emplan_ros.reports.overlay import PLANNED, draw_paths, ground_grids
from emplan_ros.runs.replay.gallery import Gallery, WorstMoments
from test.logs.bags.drives import drive, write_bag


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Chromium and its driver: apt install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    flags = ["headless", "no-first-run", "window-size=1200,1400", *(f"disable-{each}" for each in quiet)]
    flags += [f"user-data-dir={tmp_path_factory.mktemp('browser')}", *["no-sandbox"] * (os.geteuid() == 0)]
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def braking_twice(time):
    """At 10 m/s, but for a loss of 1 m/s at 7 s and of 3 m/s at 15 s."""
    losses = [(1, np.clip(time - 7, 0, None)), (3, np.clip(time - 15, 0, None))]
    x = 10 * time - sum(loss * (since**2 / 2 if since < 1 else since - 0.5) for loss, since in losses)
    return x, 0, 0, 10 - sum(loss * min(since, 1) for loss, since in losses), 0


def test_clicks_and_keys_step_through_the_moments(replay, network, tmp_path, browser):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.support.wait import WebDriverWait

    def element(name):
        return browser.find_element("id", name)

    def shown():
        """The moment's second, once it is drawn."""
        viewer = element("viewer")
        WebDriverWait(browser, 60, 0.02).until(
            lambda _: viewer.get_attribute("data-drawn") == viewer.get_attribute("data-second")
        )
        return float(viewer.get_attribute("data-second"))

    def press(*keys):
        browser.find_element("tag name", "body").send_keys(*keys)
        return shown()

    def click(name, share):
        canvas = element(name)
        ActionChains(browser, 0).move_to_element_with_offset(
            canvas, int((share - 0.5) * canvas.size["width"]), 0
        ).click().perform()
        return shown()

    def pictures():
        return [browser.execute_script("return arguments[0].toDataURL()", element(name)) for name in ("camera", "top")]

    summary = replay(write_bag(tmp_path / "bag", drive(20, braking_twice)), "--no-video")
    browser.get((tmp_path / "out" / "report.html").as_uri())
    first, second = (each["second"] for each in summary["worst"][:2])
    assert (shown(), first, second) == (15, 15, 7)
    before = pictures()
    assert press(Keys.ARROW_RIGHT) == 15.5
    assert all(now != then for now, then in zip(pictures(), before, strict=True))
    assert "15.50 s" in element("caption").text and "7.5 m/s" in element("caption").text
    assert browser.find_element("css selector", "#scores tbody tr").text.split() == ["chosen", "0.00", *["1.00"] * 6]
    assert (press(Keys.ARROW_LEFT), pictures()) == (15, before)
    assert [press("n"), press("p"), press(Keys.SHIFT, Keys.ARROW_LEFT)] == [7, 15, 10]
    assert [click("timeline", 0.01), press(Keys.ARROW_LEFT), click("timeline", 0.52)] == [0, 0, 10]
    assert [click("track", 0.01), click("track", 0.5), click("track", 0.99)] == [0, 9, 20]
    browser.find_element("link text", "7.0 s").click()
    assert shown() == 7
    press("k")
    WebDriverWait(browser, 60, 0.02).until(lambda _: float(element("viewer").get_attribute("data-second")) > 7)
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


def test_the_page_puts_the_road_where_the_video_does(browser, replay, network, tmp_path):
    replay(write_bag(tmp_path / "bag", drive(1)), "--no-video")
    browser.get((tmp_path / "out" / "report.html").as_uri())
    rig = standard_rig()
    browser.execute_script(
        "grids.splice(0, 3, ...JSON.parse(arguments[0]))", msgspec.json.encode(ground_grids(rig, (1024, 256))).decode()
    )
    for panel, point in [(0, (9, 9)), (1, (12, 1)), (1, (40, -6)), (2, (8, -10))]:
        dot = np.array([[*point, 0], [point[0] + 1e-3, point[1], 0]])
        rows, columns = np.nonzero(draw_paths(np.zeros((256, 1024, 3), np.uint8), rig, [], [(dot, PLANNED)]).any(-1))
        found = browser.execute_script("return project(grids[arguments[0]], arguments[1])", panel, point)
        assert found == pytest.approx([columns.mean() + 0.5, rows.mean() + 0.5], abs=1.5)


def test_a_long_bag_keeps_its_peaks_and_the_frames_around_the_worst_within_the_room():
    gallery, worst, random = Gallery(400_000), WorstMoments(3, with_clips=True), np.random.default_rng(0)
    errors = random.uniform(0, 1, 5000)
    errors[[700, 2100, 2130, 3333, 4200]] = 5, 9, 8, 7, 4
    for number, error in enumerate(errors.tolist()):
        moment = ShownMoment(number / 10, "0", 0, "", random.bytes(500), {}, {"plan": error}, [], [])
        gallery.add(moment)
        worst.offer(moment.severity, moment)
    assert [event.moment.second for event in worst.events] == [210, 333.3, 70]
    texts = gallery.moments(worst.events)
    kept = [round(10 * json.loads(text)["second"]) for text in texts]
    assert 250_000 < sum(map(len, texts)) <= 400_000
    assert kept == sorted(kept) and {2130, 4200, *range(2081, 2120)} <= set(kept)
    assert np.diff(kept).max() < 50
