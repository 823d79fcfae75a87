import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from test.behavior.tiny import tiny_recipe

REVISION = "a" * 40
PROGRAM = f"""
from emplan_ros.behavior.pretrained import load, load_json, transformers
for kind in (transformers.AutoConfig, transformers.AutoModelForCausalLM):
    load(kind, "made/language@{REVISION}")
assert len(load(transformers.AutoTokenizer, "made/language@{REVISION}")) > 256
load(transformers.AutoModel, "made/encoder@{REVISION}")
assert load_json("made/encoder@{REVISION}", "preprocessor_config.json")["image_mean"]
"""


def test_with_a_full_cache_the_network_is_never_asked(tmp_path):
    tiny_recipe(tmp_path)
    for name in ("language", "encoder"):
        shutil.copytree(tmp_path / name, tmp_path / f"hub/models--made--{name}/snapshots/{REVISION}")
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        settings |= {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        status = subprocess.run([sys.executable, "-c", PROGRAM], env=os.environ | settings).returncode
        hub.shutdown()
    assert (status, asked) == (0, [])
