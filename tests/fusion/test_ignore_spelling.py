from stream_fusion import fuse


def test_a_sources_ignore_list_does_not_rename_what_others_publish():
    rows = [
        {"cluster_id": "a", "source": "crm", "phone": "1"},
        {"cluster_id": "b", "source": "leads", "phone": "2", "city": "Oslo"},
    ]
    fused = fuse(rows, config={"sources": {"leads": {"ignore": ["Phone"]}}})
    assert [record.values for record in fused] == [{"phone": "1"}, {"city": "Oslo"}]
