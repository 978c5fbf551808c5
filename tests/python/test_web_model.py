"""An archive changes at random while runs meet faults, kills, each other and cleanup. A whole run must catch up."""

import os
import random
import subprocess
import time
from pathlib import Path

import pytest
import web
from helpers import EXECUTABLE, cli, save
from web import publish, run, stations, web_recipe

FAULTS = [web.reply(503), web.reply(429, Retry_After=0), web.cut, web.hang_up, web.login, web.reply(404)]
READ = {"key": "{{ file.stem[1:] }}", "rank": "{{ 1 if file.name[0] == 'D' else 0 }}"}


class Archive:
    """The model. Every profile that it has ever had has a number of its own."""

    def __init__(self, draw):
        self.draw, self.files, self.ever = draw, {}, []
        for key in range(4):
            self.put(f"{key % 2}/Dlasting{key}.nc")

    def put(self, path):
        self.files[path] = len(self.ever)
        publish(len(self.ever), "draft.nc")
        self.ever.append(path)
        os.renames("draft.nc", f"in/{path}")

    def change(self):
        key = self.draw.randrange(6)
        path = f"{key % 2}/{self.draw.choice('RD')}{key}.nc"
        if path not in self.files or self.draw.random() < 0.4:
            self.put(path)
        elif self.draw.random() < 0.3:
            web.age(f"in/{path}")
        else:
            del self.files[path]
            os.remove(f"in/{path}")
        web.write_index([f"{name},{os.stat(f'in/{name}').st_mtime}" for name in self.files], "in/index.gz")

    def expected(self):
        return {path: n for path, n in self.files.items() if "/D" in path or path.replace("R", "D") not in self.files}

    def check_sound(self, stored):
        assert all(self.ever[number] == path for path, number in stored.items()), "a dataset is misread"
        assert len({Path(path).name[1:] for path in stored}) == len(stored), "a dataset is doubled"
        assert sum("lasting" in path for path in stored) == 4, "a dataset is lost"


@pytest.mark.parametrize("way", ["pages", "catalogs", "index", "index without versions"])
def test_the_table_stays_sound_and_catches_up(server, way):
    draw, weather = random.Random(way), random.Random(1)
    archive = Archive(draw)
    index = web.index_at(f"{server.url}/index.gz", version="updated" if way == "index" else None)
    listing = {"index": index} if "index" in way else {}
    job = web_recipe(server.url + web.CATALOGS * (way == "catalogs"), read=READ, commit_every=1, **listing)
    job["steps"] += [{"compact": {}}, {"cleanup": {"older_than": "0s"}}]

    def start():
        return subprocess.Popen([EXECUTABLE, "run", "recipe.yaml"], stdout=subprocess.DEVNULL)

    archive.change()
    run(job)
    for _ in range(int(os.environ.get("NDKEEP_WEB_ROUNDS", 6))):
        server.fault = lambda _: weather.choice(FAULTS) if weather.random() < 0.15 else None
        runs = []
        for _ in range(2):
            for _ in range(3):
                archive.change()
            runs.append(start())
            time.sleep(draw.uniform(0, 0.4))
        if draw.random() < 0.5:
            draw.choice(runs).kill()
        assert {process.wait() for process in runs} <= {0, 1, 3, -9}
        archive.check_sound(stations())

        server.mend()
        run(job)
        assert stations() == archive.expected()
    cli("verify", "t.lance", "--recipe", save(job))
