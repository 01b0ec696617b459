"""The predictor on a local Ray instance. `make ray-test` runs these."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import corten
import models

pytestmark = pytest.mark.ray


def test_no_row_is_lost_or_doubled_when_a_worker_dies(tmp_path, monkeypatch):
    # The first keeps every server of the instance on the loopback address.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    import pyarrow as pa
    import pyarrow.parquet as pq
    import ray

    from corten.ray import Predictor

    compiled, rows = tmp_path / "minilm.corten", 240
    corten.compile(models.minilm(), compiled)
    feeds = models.token_feeds(rows, 12)
    (tmp_path / "in").mkdir()
    table = pa.table({"row": range(rows)} | {name: list(array) for name, array in feeds.items()})
    for part in range(6):
        pq.write_table(table.slice(40 * part, 40), tmp_path / "in" / f"{part}.parquet")

    class Doomed(Predictor):
        def __call__(self, batch):
            if 130 in batch["row"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            result = super().__call__(batch)
            facts = {
                "threads": self.session.get_session_options().intra_op_num_threads,
                "is_mapped": str(compiled) in Path("/proc/self/maps").read_text(),
            }
            embeddings = {"row": result["row"], "embedding": result["last_hidden_state"][:, 0]}
            return embeddings | {
                name: np.full(len(batch["row"]), value) for name, value in facts.items()
            }

    ray.init(address="local", num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
        ray.data.read_parquet(tmp_path / "in").map_batches(
            Doomed,
            fn_constructor_args=[compiled],
            batch_size=16,
            num_cpus=1,
            compute=ray.data.ActorPoolStrategy(size=2),
        ).write_parquet(str(tmp_path / "out"))
    finally:
        ray.shutdown()

    written = pq.read_table(tmp_path / "out").sort_by("row").to_pydict()
    assert (tmp_path / "killed").exists()
    assert written["row"] == list(range(rows))
    assert (set(written["threads"]), set(written["is_mapped"])) == ({1}, {True})
    np.testing.assert_array_equal(
        np.array(written["embedding"]), corten.InferenceSession(compiled).run(None, feeds)[0][:, 0]
    )
