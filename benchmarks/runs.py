"""`send-clusters` on the second run of entity resolution, when the service holds the first."""

from benchmarks.rig import measured, report, wait_for

SOURCES = "crm", "erp", "web", "leads"


def send_clusters(rig, options):
    sizes = options.run_records // 10, options.run_records
    (small, small_cpu, _), (large, cpu, peak) = (_second_run(rig, size) for size in sizes)
    report(
        f"`send-clusters`, the second run, {sizes[1]:,} records",
        f"{large:.1f} s ({cpu:.1f} s of CPU), {peak / 1e9:.2f} GB",
        f"{small:.1f} s ({small_cpu:.1f} s) for {sizes[0]:,}",
        large / small,
        "In proportion, and under 2 GB",
    )


def _second_run(rig, size):
    """Every label changes. Of each 20 entities two merge, and one splits."""
    with rig.service() as service:

        def saved(column, cell):
            with (path := service.folder / "file.csv").open("w") as file:
                print(f"source,record_id,{column}", file=file)
                for row in range(size):
                    print(f"{SOURCES[row % 4]},customer-{row // 4},{cell(row)}", file=file)
            return path

        def relabelled(row):
            entity = row // 4
            half = entity % 20 == 2 and row % 4 > 1
            return f"second-{entity - (entity % 20 == 1)}-{half:d}"

        service.run("send", saved("city", lambda row: f"City {row // 4 % 500}"), "--unclustered")
        service.run("send-clusters", saved("cluster_id", lambda row: f"first-{row // 4}"))
        rig.worker(service).ready()
        wait_for(service.drained, 2)
        run = measured("send-clusters", saved("cluster_id", relabelled), *service.options)
        assert f"Merges: {size // 80:,}. Splits: {size // 80:,}." in run.printed, run.printed
        assert "Sent " in run.printed, run.printed
        return run.seconds, run.cpu_seconds, run.peak_bytes
