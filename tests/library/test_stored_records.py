from stream_fusion.core.config import Config
from stream_fusion.formats.record_files.record_file import read_batch, read_records
from stream_fusion.fusion.fuser import Entity, Fuser
from stream_fusion.library import stored_records
from stream_fusion.library.inputs import source_of
from stream_fusion.records.training import trainer
from stream_fusion.samples.records import generate_records


def test_of_a_large_service_only_the_clusters_that_training_draws_are_held(monkeypatch):
    monkeypatch.setattr(trainer, "MAX_CLAIMS", 600)
    rows, truth = generate_records(100, seed=1)
    config, labels = Config(), {row["cluster_id"]: {"city": row["city"]} for row in truth[:8]}
    entities = {row["cluster_id"]: Entity(row["cluster_id"], []) for row in rows}
    for change in read_records(source_of("records", rows), config):
        entities[change.cluster_id].records.append(change)

    held = stored_records.StoredRecords(entities.values(), labels, Fuser(None, config), 600)
    drawn, whole = held.batch(config), read_batch(source_of("records", rows), config)
    assert (held.records, len(drawn.record_ids) < 110) == (len(rows), True)
    assert trainer.train(drawn, labels, config)[0].id == trainer.train(whole, labels, config)[0].id
