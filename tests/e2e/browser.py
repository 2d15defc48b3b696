"""Chromium, and the parts of a report's page as a user meets them."""

import os
import shutil

from harness import wait_until
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.select import Select

FLAGS = [
    "--headless",
    "--window-size=1400,1500",
    "--enable-unsafe-swiftshader",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
TIMELINE_GUTTER = 112
ROW_HEIGHT = 20


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Page:
    def __init__(self, driver, path):
        self.driver = driver
        driver.get(path.resolve().as_uri())
        self.run = driver.execute_script

    def __getitem__(self, selector):
        return self.driver.find_element("css selector", selector)

    def settle(self):
        """Until what waits for the next frame has been done."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )
        return self

    def wait_ready(self):
        wait_until(lambda: self.run("return document.body.dataset.ready"), "the page")
        return self.settle()

    def problems(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def text(self, selector):
        self.settle()
        return self.run("return document.querySelector(arguments[0]).textContent", selector)

    def rows(self, table):
        """The cells of each row, the last cut into its parts."""
        self.settle()
        return self.run(
            """return [...document.querySelectorAll(`#${arguments[0]} tbody tr`)].map((row) => [
                ...[...row.cells].slice(0, -1).map((cell) => cell.textContent),
                ...[...row.lastChild.children].map((part) => part.textContent).filter(Boolean)])""",
            table,
        )

    def own_shares(self):
        return {row[4]: row[1] for row in self.rows("functions") if row[1] != "–"}

    def choose(self, selector, words):
        menu = Select(self[selector])
        (option,) = [each for each in menu.options if each.text.startswith(words)]
        option.click()

    def press(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()
        self.settle()

    def point(self, selector, x, y):
        """Actions that start with the mouse there, in pixels from the top left."""
        size = self[selector].size
        offset = round(x - size["width"] // 2), round(y - size["height"] // 2)
        chain = ActionChains(self.driver, duration=0)
        return chain.move_to_element_with_offset(self[selector], *offset)

    def timeline_x(self, share):
        return TIMELINE_GUTTER + share * (self["#timeline"].size["width"] - TIMELINE_GUTTER)

    def drag(self, start, end):
        distance = round(self.timeline_x(end) - self.timeline_x(start))
        chain = self.point("#timeline", self.timeline_x(start), 20)
        chain.click_and_hold().move_by_offset(distance, 0).release().perform()
        self.settle()

    def box(self, share, depth):
        return share * self["#flame"].size["width"], (depth + 0.5) * ROW_HEIGHT

    def hover(self, selector, x, y):
        self.point(selector, x, y).perform()
        return self["#tooltip"].text

    def colour_at(self, selector, x, y):
        """Which of the style's colours is nearest to that pixel of a canvas, or None if blank."""
        self.settle()
        *pixel, alpha = self.run(
            """const [selector, x, y] = arguments, canvas = document.querySelector(selector);
            const copy = new OffscreenCanvas(1, 1).getContext("2d");
            copy.drawImage(canvas, -Math.round(x), -Math.round(y));
            return [...copy.getImageData(0, 0, 1, 1).data]""",
            selector,
            x,
            y,
        )
        names = [
            "user",
            "library",
            "standard",
            "native",
            "none",
            "match",
            "slower",
            "faster",
            "wash",
        ]
        colours = self.run(
            """const style = getComputedStyle(document.documentElement);
            return arguments[0].map((name) => style.getPropertyValue(`--${name}`))""",
            names,
        )
        distances = [
            sum(abs(a - b) for a, b in zip(pixel, bytes.fromhex(each.strip("# ")), strict=True))
            for each in colours
        ]
        return names[distances.index(min(distances))] if alpha else None

    def box_colour(self, share, depth):
        x, y = self.box(share, depth)
        return self.colour_at("#flame", x, y - ROW_HEIGHT / 2 + 1)
