"""Tests when the tile loader runs jobs concurrently."""

import threading

from viewer.streaming import loader as loader_module
from viewer.streaming.loader import BatchJob, TileLoader


def load_tiles(loader, tiles):
    loader.request_tiles(tiles)
    for tile in tiles:
        loader.wait_for_tile(tile)
        loader.discard_result(tile)


def test_long_jobs_run_concurrently_even_after_many_short_ones():
    barrier = threading.Barrier(3, timeout=30)
    loader = TileLoader(lambda tile: tile >= 100 and barrier.wait(), lambda result: 0, worker_count=3)
    load_tiles(loader, list(range(100)))
    load_tiles(loader, [100, 101, 102])
    loader.close()
    assert not barrier.broken


def test_short_jobs_run_one_at_a_time(monkeypatch):
    monkeypatch.setattr(loader_module, "_MAX_SERIAL_JOB_SECONDS", 100)
    monkeypatch.setattr(loader_module, "_STALL_SECONDS", 60)
    running, concurrency = set(), []

    def run_job(tile):
        running.add(tile)
        threading.Event().wait(0.001)
        concurrency.append(len(running))
        running.remove(tile)

    loader = TileLoader(run_job, lambda result: 0, worker_count=3)
    load_tiles(loader, list(range(20)))
    loader.close()
    assert concurrency == [1] * 20


def test_workers_resume_when_the_backlog_is_discarded(monkeypatch):
    monkeypatch.setattr(loader_module, "_MAX_BACKLOG_BYTES", 2)
    loader, received = TileLoader(lambda tile: tile, lambda result: 1, worker_count=1), []
    loader.request_tiles(list(range(7)))
    while len(received) < 7:
        loader.wait_for_results(60)
        results = loader.get_results()
        assert len(results) <= 2
        for tile in results:
            received.append(tile)
            loader.discard_result(tile)
    loader.close()
    assert received == list(range(7))


def test_short_jobs_form_a_batch_that_ends_before_a_job_that_may_block(monkeypatch):
    monkeypatch.setattr(loader_module, "_MAX_BATCH_SECONDS", 60)
    monkeypatch.setattr(loader_module, "_MAX_BATCH_SIZE", 4)
    batches = []
    batch_job = BatchJob(lambda results: batches.append(list(results)), may_block=lambda tile: tile == 6)
    loader = TileLoader(lambda tile: tile, lambda result: 0, 1, batch_job)
    load_tiles(loader, list(range(8)))
    loader.close()
    assert batches == [[0, 1, 2, 3], [4, 5], [6, 7]]
