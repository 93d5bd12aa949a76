"""Judges a fused topic against what `fuse` wrote. It imports nothing of the service."""

import json

PROBABILITY_STEP = 0.05 + 1e-9


def differences(history, expected, earlier_versions=(), has_swapped=False):
    """`history` is the topic as (key, record or None); `expected` is `fuse`'s records.

    After a swap of models or holds, an entity that hardly changed keeps its earlier message.
    """
    problems, versions = [], dict(earlier_versions)
    for key, fused in history:
        if fused:
            if fused["version"] < versions.get(key, 0):
                problems.append(f"{key}: version fell from {versions[key]} to {fused['version']}")
            versions[key] = fused["version"]
    actual = {key: fused for key, fused in dict(history).items() if fused}
    wanted = {fused["cluster_id"]: fused for fused in expected}
    problems += [f"{key}: missing" for key in wanted.keys() - actual.keys()]
    problems += [f"{key}: should be gone" for key in actual.keys() - wanted.keys()]
    for key in actual.keys() & wanted.keys():
        is_kept = has_swapped and _is_close(actual[key]["evidence"], wanted[key]["evidence"])
        exact = () if is_kept else ("model", "evidence")
        for field in *exact, "values", "members", "members_total", "merged_from":
            if (ours := actual[key].get(field)) != (theirs := wanted[key].get(field)):
                problems.append(f"{key}: {field} is {ours}, not {theirs}")
        if not same_facts(actual[key]["facts"], wanted[key]["facts"]):
            problems.append(f"{key}: facts are {actual[key]['facts']}, not {wanted[key]['facts']}")
    return sorted(problems)


def _is_close(actual, wanted):
    return actual.keys() == wanted.keys() and all(
        abs(cell["confidence"] - wanted[name]["confidence"]) <= PROBABILITY_STEP
        and cell.get("hold") == wanted[name].get("hold")
        for name, cell in actual.items()
    )


def crosswalk_differences(crosswalk, expected):
    """`crosswalk` has each record's cluster id, by its source and its id."""
    actual = {record: name for record, name in crosswalk.items() if name}
    wanted = {
        (member["source"], member["record_id"]): fused["cluster_id"]
        for fused in expected
        for member in fused["members"]
    }
    return [
        f"{row}: in the crosswalk or in an entity only" for row in actual.items() ^ wanted.items()
    ]


def crosswalk_of(messages):
    """From pairs of key and value."""
    rows = map(json.loads, filter(None, dict(messages).values()))
    return {(row["source"], row["record_id"]): row["cluster_id"] for row in rows}


def golden_of(messages):
    """From pairs of key and value in Connect's JSON: each live row, by cluster id."""
    latest = {json.loads(key)["payload"]["cluster_id"]: value for key, value in messages}
    return {name: json.loads(value)["payload"] for name, value in latest.items() if value}


def golden_differences(rows, expected, columns):
    """For columns of text that has no standard form. The generated placeholder becomes null."""
    wanted = {
        fused["cluster_id"]: {"cluster_id": fused["cluster_id"]}
        | dict.fromkeys(columns)
        | {name: value for name in columns if (value := fused["values"].get(name)) != "N/A"}
        for fused in expected
        if fused["members"]
    }
    names = sorted(name for name in rows.keys() | wanted if rows.get(name) != wanted.get(name))
    return [f"{name}: golden row is {rows.get(name)}, not {wanted.get(name)}" for name in names]


def fact_differences(history, verdicts, merged=()):
    """The accepted facts on the topic, with their extractors and sources, against `fuse-facts`.

    That command knows no merges, so the ids that took part in one are left to `differences`.
    """
    lines = [line for line in verdicts if line["accepted"] and line["subject"] not in merged]
    # A fused record joins the lines of a fact that two-step queries reached.
    joined = {_triple(v["subject"], v["relation"], v["object"]) for v in lines if "via" in v}

    def cited(subject, relation, fact):
        triple = _triple(subject, relation, fact["object"])
        parts = [fact[name] for name in ("object", "extractors", "sources", "sources_total")]
        return *triple, "" if triple in joined else json.dumps(parts)

    actual = {
        cited(key, relation, fact)
        for key, fused in dict(history).items()
        if fused and key not in merged
        for relation, listed in fused["facts"].items()
        for fact in listed
    }
    wanted = {cited(line["subject"], line["relation"], line) for line in lines}
    return [f"{fact}: accepted by one only" for fact in sorted(actual ^ wanted)]


def _triple(subject, *texts):
    return subject, *(" ".join(text.casefold().split()) for text in texts)


def same_facts(actual, wanted):
    actual, wanted = _probabilities(actual), _probabilities(wanted)
    return actual.keys() == wanted.keys() and all(
        abs(actual[fact] - wanted[fact]) <= PROBABILITY_STEP for fact in actual
    )


def _probabilities(facts):
    return {
        (relation, json.dumps(fact | {"probability": 0}, sort_keys=True)): fact["probability"]
        for relation, listed in facts.items()
        for fact in listed
    }
