import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from commands import cli
from recordings import frames_of, noisy_frames, write_video
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

from streamdenoise.preview import survey
from streamdenoise.provenance import treatment_of
from streamdenoise.settings import Settings

HOSTILE = "<img src=x onerror=document.title='run'> $(x) <!--"
ROUGHNESS = """
const canvas = document.getElementById(arguments[0]);
const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
let steps = 0, sum = 0;
for (let i = 5; i < data.length; i += 4) {
  steps += Math.abs(data[i] - data[i - 4]);
  sum += data[i];
}
return [steps * 4 / data.length, sum * 4 / data.length];
"""


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_the_page_works_and_keeps_names_as_text(browser):
    def tag(file, _):
        file.metadata["title"] = "</script>" + HOSTILE

    def by_id(name):
        return browser.find_element("id", name)

    def after(action):
        count = browser.execute_script("return document.body.dataset.paintings")
        action()
        WebDriverWait(browser, 20).until(
            lambda _: browser.execute_script("return document.body.dataset.paintings") != count
        )
        return browser.execute_script(ROUGHNESS, "after")

    source = write_video(f"{HOSTILE}.mp4", noisy_frames(30, 64, 48), prepare=tag)
    assert cli("preview", source, "-o", "page.html").status == 0
    roughness, brightness = after(lambda: browser.get(Path("page.html").absolute().as_uri()))

    assert by_id("name").text == source.name and HOSTILE in by_id("tags").text
    assert not browser.find_elements("tag name", "img")
    assert roughness < browser.execute_script(ROUGHNESS, "before")[0] * 0.6
    assert after(lambda: Select(by_id("strength")).select_by_visible_text("0.5"))[0] > roughness
    assert after(lambda: by_id("lift").send_keys(webdriver.Keys.END))[1] > brightness + 30
    assert after(by_id("removed").click)[1] == pytest.approx(128, abs=3)
    by_id("zoom").send_keys(webdriver.Keys.END)
    assert "scale(12)" in by_id("after").get_attribute("style")
    assert len(browser.find_elements("css selector", "#plot circle")) == 16
    assert cli(*shlex.split(by_id("command").text)[1:]).status == 0
    assert len(frames_of(f"{HOSTILE}.denoised.mp4")) == 30
    after(lambda: Select(by_id("model")).select_by_visible_text("rrednet"))
    assert "--model rrednet" in by_id("command").text
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts", "in.h264"])
def test_a_long_file_is_sampled_from_end_to_end(name, monkeypatch):
    monkeypatch.setattr(survey, "CATALOGUE", {})
    quiet = [frame // 4 + 100 for frame in noisy_frames(150)]
    found = survey.survey(write_video(name, quiet + noisy_frames(150)), Settings())
    assert (found.frames, len(found.moments)) == (300, 3)
    assert found.seconds == pytest.approx(12, abs=0.1)
    (start, low), (end, high) = found.noise[0], found.noise[-1]
    assert start < 1 and end > 10 and high > 2 * low


def test_the_command_keeps_flags_that_override_the_config(monkeypatch):
    monkeypatch.setattr(survey, "CATALOGUE", {})
    write_video("in.mp4", noisy_frames(3, 32, 32))
    Path("c.toml").write_text('model = "quality"\ntemporal = false')
    cli("preview", "in.mp4", "--config", "c.toml", "--model", "fast", "--temporal")
    command = re.search(r'"command": "(.*?)"', Path("in.preview.html").read_text())[1]
    assert cli(*shlex.split(command)[1:]).status == 0
    assert "model fast" in (stated := treatment_of(Path("in.denoised.mp4")))
    assert "temporal" not in stated
