import numpy as np
import pytest
from helpers import ingested, numbered_video, refused

from mdmcorpus.simulate.files import write_eaf


def aligned(key, start, end, value):
    return (
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{key}" TIME_SLOT_REF1="ts{start}" TIME_SLOT_REF2="ts{end}">'
        f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
    )


def referring(key, parent, value, previous=None):
    after = f' PREVIOUS_ANNOTATION="a{previous}"' if previous else ""
    return (
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a{key}" ANNOTATION_REF="a{parent}"{after}>'
        f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
    )


NESTED = f"""<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT VERSION="2.2" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:noNamespaceSchemaLocation="x">
<HEADER/><TIME_ORDER><TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="ts2"/>
<TIME_SLOT TIME_SLOT_ID="ts3"/><TIME_SLOT TIME_SLOT_ID="ts4" TIME_VALUE="4000"/></TIME_ORDER>
<TIER TIER_ID="gloss" PARENT_REF="parts">{referring(9, 6, "g")}</TIER>
<TIER TIER_ID="top" ANNOTATOR="A">{aligned(1, 1, 4, " padded ")}
{aligned(7, 4, 1, "backwards")}{aligned(8, 4, 4, "")}</TIER>
<TIER TIER_ID="words" PARENT_REF="top">{aligned(2, 1, 2, "w1")}{aligned(3, 2, 3, "w2")}{aligned(4, 3, 4, "w3")}</TIER>
<TIER TIER_ID="parts" PARENT_REF="words">{referring(6, 3, "p2", 5)}{referring(5, 3, "p1")}</TIER>
</ANNOTATION_DOCUMENT>"""


def spans(session):
    return {row.value: (row.start, row.end) for row in session.table("annotations").itertuples()}


def test_every_kind_of_tier_gets_its_times_and_odd_annotations_are_kept(raw):
    (raw / "a.eaf").write_text(NESTED)
    assert spans(ingested()) == {
        " padded ": (1, 4), "backwards": (4, 1), "": (4, 4),
        "w1": (1, 2), "w2": (2, 3), "w3": (3, 4), "p1": (2, 2.5), "p2": (2.5, 3), "g": (2.5, 3),
    }  # fmt: skip


@pytest.mark.parametrize(
    ("media", "start"), [("back/GH010001.MP4", 0.5), ("D:\\x\\gh020001.mp4", 1.5), ("Back.mp4", 0.5)]
)
def test_times_go_through_the_linked_file_and_its_origin(raw, media, start):
    for chapter in "12":
        numbered_video(raw / f"back/GH0{chapter}0001.MP4", 30)
    write_eaf(raw / "a.eaf", [("tier", 0.5, 0.7, "x")], media, origin=0.2)
    np.testing.assert_allclose(spans(ingested())["x"], (start, start + 0.2))


def test_optional_attributes_may_be_missing_and_ids_need_no_digits(raw):
    text = NESTED.replace(' xsi:noNamespaceSchemaLocation="x"', "").replace('"ts1"', '"first"').replace('"a1"', '"top"')
    (raw / "a.eaf").write_text(text.replace("<HEADER/>", "<LICENSE>free</LICENSE><HEADER><PROPERTY/></HEADER>"))
    assert spans(ingested())["w1"] == (1, 2)


def test_several_annotators_files_are_all_kept(raw):
    for name in ("first", "second"):
        write_eaf(raw / f"{name}.eaf", [("tier", 1, 2, "same")], None)
    assert list(ingested().table("annotations")["file"]) == ["first.eaf", "second.eaf"]


@pytest.mark.parametrize(
    "row",
    [
        "Gaze\t\t{s}\t{e}\t{d}\t{v}",
        "Gaze\tP1\t{S}\t{E}\t{v}",
        "Gaze\t{S}\t{E}\t{D}\t{v}",
        "Gaze\t42\t{S}\t{E}\t{v}",
        '"Gaze";"P1";"00:00:0{s}";"{s}";"00:00:0{e}";"{e}";"{v}"',
    ],
)
def test_tab_delimited_exports_in_every_time_format(raw, row):
    wanted = {"14": (1.04, 2.33), "7": (3.0, 5.5)}
    lines = [
        row.format(
            s=f"{s:.3f}",
            e=f"{e:.3f}",
            d=f"{e - s:.3f}",
            S=round(s * 1e3),
            E=round(e * 1e3),
            D=round((e - s) * 1e3),
            v=value,
        )
        for value, (s, e) in wanted.items()
    ]
    (raw / "export.txt").write_text("\n".join(lines))
    assert spans(ingested()) == wanted


def test_a_broken_first_row_of_an_export_is_not_taken_for_a_title(raw):
    (raw / "export.txt").write_text("Gaze\t\tn/a\t2.5\tx\n" + "Gaze\t\t3.5\t4.5\ty\n" * 3)
    assert "export.txt, line 1" in refused("ingest", raw)


@pytest.mark.parametrize(
    "text",
    [
        NESTED[:300],
        NESTED.replace(
            "<ANNOTATION_DOCUMENT", '<!DOCTYPE x [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><ANNOTATION_DOCUMENT', 1
        ),
        NESTED.replace('TIER_ID="top"', 'TIER_ID="top" PARENT_REF="parts"'),
    ],
    ids=["cut short", "entities", "circular tiers"],
)
def test_bad_files_are_refused_by_name(raw, text):
    (raw / "bad.eaf").write_text(text)
    assert "bad.eaf: cannot be read as an ELAN file" in refused("ingest", raw)
