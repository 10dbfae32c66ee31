import tracemalloc
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.pixels import apply_windowing

from featurestore.errors import UnreadableImageError
from featurestore.images.decoding import decode
from featurestore.images.dicom import patient_of

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
RAMP = np.arange(-2048, 2048, dtype=np.int16).reshape(64, 64)
DAMAGED = {
    "JPEG2000-embedded-sequence-delimiter.dcm",
    "MR_truncated.dcm",
    "badVR.dcm",
    "meta_missing_tsyntax.dcm",
    "nested_priv_SQ.dcm",
    "no_meta.dcm",
}


def pixels_of(data):
    return np.asarray(decode(data).image).astype(int)


def sample(name):
    return pixels_of((SAMPLES / name).read_bytes())


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_the_first_window_follows_the_rescale_as_in_pydicom(function, as_dicom):
    tags = {"WindowCenter": [40, 700], "WindowWidth": [400, 90], "VOILUTFunction": function}
    window = Dataset()
    window.update(tags | {"PhotometricInterpretation": "MONOCHROME2", "BitsStored": 8, "PixelRepresentation": 0})
    expected = apply_windowing(RAMP * 0.5 - 100, window)
    tags |= {"RescaleSlope": 0.5, "RescaleIntercept": -100}
    assert np.abs(pixels_of(as_dicom(RAMP, **tags)) - expected).max() <= 0.501
    assert np.abs(pixels_of(as_dicom(RAMP, "MONOCHROME1", **tags)) - (255 - expected)).max() <= 0.501


def test_a_voi_table_outranks_a_window(as_dicom):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [3, 10, 12])
    table.add_new("LUTData", "US", [0, 819, 4095])
    tags = {"VOILUTSequence": [table], "WindowCenter": 0, "WindowWidth": 2}
    data = as_dicom(np.uint16([[0, 5, 6, 7, 99]]), RescaleSlope=1, RescaleIntercept=5, **tags)
    assert pixels_of(data).tolist() == [[0, 0, 51, 255, 255]]


@pytest.mark.parametrize("window", [{}, {"WindowCenter": None, "WindowWidth": None}, {"WindowWidth": 0}])
def test_signed_pixels_without_a_usable_window_span_the_range(window, as_dicom):
    expected = np.interp(RAMP, np.percentile(RAMP, [1, 99]), [0, 255])
    assert np.abs(pixels_of(as_dicom(RAMP, **window)) - expected).max() < 1


def item(**tags):
    (dataset := Dataset()).update(tags)
    return [dataset]


def lookup(bits, entries, vr="OW"):
    (table := Dataset()).add_new("LUTDescriptor", "US", [4096, 0, bits])
    table.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else entries.tolist())
    return [table]


STEPS = np.arange(4096, dtype="<u2")
WINDOW = item(WindowCenter=4106, WindowWidth=8191)
RESCALE = item(RescaleSlope=2, RescaleIntercept=10)


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"RescaleSlope": 0.0005, "RescaleIntercept": 0},
        {"VOILUTSequence": lookup(8, STEPS >> 4)},
        {"VOILUTSequence": lookup(8, STEPS >> 4, "US")},
        {"VOILUTSequence": lookup(8, np.uint8(STEPS >> 4))},
        {"VOILUTSequence": lookup(16, STEPS)},
        {"VOILUTSequence": lookup(16, STEPS << 4)},
        {"ModalityLUTSequence": lookup(8, STEPS >> 4)},
        {"SharedFunctionalGroupsSequence": item(FrameVOILUTSequence=WINDOW, PixelValueTransformationSequence=RESCALE)},
        {"PerFrameFunctionalGroupsSequence": item(FrameVOILUTSequence=WINDOW), "RescaleSlope": 2},
    ],
)
def test_every_way_to_declare_12_bits_shows_them_whole(tags, as_dicom):
    stored = STEPS.reshape(64, 64)
    assert np.abs(pixels_of(as_dicom(stored, BitsStored=12, HighBit=11, **tags)) - stored / 4095 * 255).max() < 1


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(("vr", "value"), [("SS", -3000), ("US", 2**16 - 3000)])
def test_padding_is_black_and_moves_nothing(photometric, vr, value, as_dicom):
    padded = np.vstack([RAMP, RAMP // 100 - 2950])
    file = pydicom.dcmread(BytesIO(as_dicom(padded, photometric)))
    file.add_new("PixelPaddingValue", vr, value)
    file.add_new("PixelPaddingRangeLimit", vr, value + 100)
    file.save_as(buffer := BytesIO())
    expected = np.vstack([pixels_of(as_dicom(RAMP, photometric)), 0 * RAMP])
    assert np.array_equal(pixels_of(buffer.getvalue()), expected)


def test_a_file_without_preamble_or_meta_is_read(as_dicom):
    file = pydicom.dcmread(BytesIO(as_dicom(RAMP)))
    bare = Dataset(file)
    bare.save_as(buffer := BytesIO(), implicit_vr=True)
    assert b"DICM" not in buffer.getvalue()
    assert np.array_equal(pixels_of(buffer.getvalue()), pixels_of(as_dicom(RAMP)))


def test_frames_are_refused_even_where_the_header_hides_them(as_dicom):
    volume = np.stack([RAMP] * 3)
    for data in as_dicom(volume), as_dicom(volume, NumberOfFrames=1):
        with pytest.raises(UnreadableImageError, match="3 frames"):
            decode(data)


@pytest.mark.parametrize(
    ("tags", "reason"),
    [({}, "limit of 80,000,000"), ({"Rows": 9, "NumberOfFrames": 1000}, "1,000 frames"), ({"Rows": 9}, "far more")],
)
def test_a_deflated_file_past_a_limit_is_never_inflated_whole(tags, reason, as_dicom):
    pixels = np.zeros((9000, 9000), np.uint16)
    data = as_dicom(pixels, syntax=uid.DeflatedExplicitVRLittleEndian, PatientID="p7", **tags)
    tracemalloc.start()
    try:
        assert patient_of(data) == "p7"
        with pytest.raises(UnreadableImageError, match=reason):
            decode(data)
        assert tracemalloc.get_traced_memory()[1] < pixels.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("side", [9, 500])
def test_a_stream_that_contradicts_the_header_is_refused(side, as_dicom):
    stream = imagecodecs.jpegls_encode(np.zeros((side, side), np.uint8))
    with pytest.raises(UnreadableImageError, match="damaged"):
        decode(as_dicom(np.zeros((8, 8), np.uint8), syntax=uid.JPEGLSLossless, stream=stream))


@pytest.mark.parametrize("syntax", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"])
def test_every_syntax_gives_the_uncompressed_picture(syntax):
    assert np.array_equal(sample(f"MR_small_{syntax}.dcm"), sample("MR_small.dcm"))


@pytest.mark.parametrize("name", ["jpeg_gdcm", "jpeg_dcmtk", "dcmtk_+eb+cr", "dcmtk_+eb+cy+s4", "gdcm_KY"])
def test_compressed_colour_comes_out_as_rgb(name):
    assert np.abs(sample(f"SC_rgb_{name}.dcm") - sample("SC_rgb_rle.dcm")).mean() < 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_of_pydicoms_samples_decodes_or_has_a_true_reason():
    files = sorted(SAMPLES.glob("*.dcm"))
    assert len(files) > 70
    for path in files:
        header = pydicom.dcmread(path, force=True)
        if path.name in DAMAGED:
            reason = "damaged|does not give|not a JPEG"
        elif "PixelData" not in header:
            reason = "without pixel data"
        elif (header.get("NumberOfFrames") or 1) > 1:
            reason = f"{header.NumberOfFrames} frames"
        else:
            assert decode(path.read_bytes()).image.size == (header.Columns, header.Rows), path.name
            continue
        with pytest.raises(UnreadableImageError, match=reason):
            decode(path.read_bytes())


def test_a_monochrome1_radiograph_has_dark_lungs_and_a_white_spine(shared_data):
    pixels = pixels_of((shared_data / "dicom" / "RG1_J2KI.dcm").read_bytes())
    lung, spine = pixels[400:550, 1100:1250], pixels[1200:1500, 850:950]
    assert lung.mean() < 160 < 210 < spine.mean()
