"""The configs in the last release's docs and deployment files must still be accepted."""

import re

from stream_fusion.cli.common.kafka_command import _resolve_settings
from stream_fusion.settings.models import WorkerSettings
from tests.support.kafka.release import LAST_RELEASE, unpack_release


def test_the_released_example_configs_are_accepted(tmp_path):
    release = unpack_release(tmp_path, LAST_RELEASE)
    configs = [*release.glob("docs/**/*.toml"), *release.glob("deploy/**/*.toml")]
    for page in [*release.glob("*.md"), *release.glob("docs/*.md")]:
        blocks = re.findall(r"```toml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        for number, block in enumerate(blocks):
            if "role = " not in block:  # That is a file for --users.
                configs.append(page.with_suffix(f".{number}.toml"))
                configs[-1].write_text(block, "utf-8")
    assert len(configs) == 12
    for config in configs:
        _resolve_settings(WorkerSettings, {}, config)  # This checks [worker] and [client] too.
