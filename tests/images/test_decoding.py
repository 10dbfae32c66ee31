import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from pydicom import uid

import featurestore as fs
from featurestore.errors import UnreadableImageError
from featurestore.expressions import Term
from featurestore.images.decoding import decode
from featurestore.images.formats import format_of, is_cut_short

GREY = np.random.default_rng(0).integers(0, 256, (40, 56), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (40, 56, 3), np.uint8)
FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM"]


def saved(pixels, kind, mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file := BytesIO(), kind, lossless=True, **options)
    return file.getvalue()


def as_tiff(pixels, **options):
    tifffile.imwrite(file := BytesIO(), pixels, **options)
    return file.getvalue()


def wide(pixels):
    return pixels.astype(np.uint16) * 257


def opaque(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], np.iinfo(pixels.dtype).max, pixels.dtype)])


def pixels_of(data):
    return np.asarray(decode(data).image)


def deep_files(pixels, as_dicom):
    """Every container of 16-bit grey or colour pixels."""
    tiff, dicom = ("rgb", "RGB") if pixels.ndim == 3 else ("minisblack", "MONOCHROME2")
    j2k = imagecodecs.jpeg2k_encode(pixels, reversible=True, codecformat="j2k", mct=False)
    jpeg = imagecodecs.jpeg8_encode(
        pixels, lossless=True, bitspersample=16, **({"outcolorspace": "RGB"} if pixels.ndim == 3 else {})
    )
    return {
        "PNG 16": imagecodecs.png_encode(pixels),
        "PNG 16 alpha": imagecodecs.png_encode(opaque(pixels)),
        "JPEG 2000 16": j2k,
        "TIFF 16 LZW": as_tiff(pixels, photometric=tiff, compression="lzw"),
        "TIFF 16 big-endian": as_tiff(pixels, photometric=tiff, byteorder=">"),
        "TIFF 16 alpha": as_tiff(opaque(pixels), photometric=tiff, extrasamples=["unassalpha"]),
        "TIFF 32": as_tiff(pixels.astype(np.int32), photometric=tiff),
        "DICOM 16": as_dicom(pixels, dicom),
        "DICOM RLE": as_dicom(pixels, dicom, uid.RLELossless),
        "DICOM deflated": as_dicom(pixels, dicom, uid.DeflatedExplicitVRLittleEndian),
        "DICOM JPEG lossless": as_dicom(pixels, dicom, uid.JPEGLosslessSV1, jpeg),
        "DICOM JPEG-LS": as_dicom(pixels, dicom, uid.JPEGLSLossless, imagecodecs.jpegls_encode(pixels)),
        "DICOM JPEG 2000": as_dicom(pixels, dicom, uid.JPEG2000Lossless, j2k),
    }


def colour_files(pixels, as_dicom):
    modes = {"PNG": "RGB RGBA", "TIFF": "RGB RGBA CMYK", "WEBP": "RGB RGBA", "JPEG2000": "RGB RGBA"}
    modes |= {"BMP": "RGB", "PPM": "RGB"}
    files = {f"{kind} {mode}": saved(pixels, kind, mode) for kind in modes for mode in modes[kind].split()}
    planes = np.moveaxis(wide(pixels), 2, 0)
    return files | {
        "TIFF planes": as_tiff(planes, photometric="rgb", planarconfig="separate"),
        "TIFF LZW": as_tiff(pixels, compression="lzw"),
        "TIFF big-endian BigTIFF": as_tiff(pixels, bigtiff=True, byteorder=">", compression="lzw"),
        "TIFF JPEG 2000": as_tiff(pixels, compression="jpeg2000"),
        "TIFF WebP": as_tiff(pixels, compression="webp", compressionargs={"lossless": True}),
        "TIFF three bands": as_tiff(pixels, photometric="minisblack", planarconfig="contig"),
        "TIFF ImageJ channels": as_tiff(planes, imagej=True, metadata={"axes": "CYX"}),
        "TIFF OME channels": as_tiff(planes, ome=True, photometric="minisblack", metadata={"axes": "CYX"}),
        "TIFF empty band": as_tiff(np.dstack([pixels, 0 * GREY]), photometric="rgb", extrasamples=["unspecified"]),
        "PPM 16": b"P6 56 40 65535\n" + wide(pixels).astype(">u2").tobytes(),
        "PNG large profile": saved(pixels, "PNG", icc_profile=bytes(2_000_000)),
        "DICOM": as_dicom(pixels, "RGB"),
        **deep_files(wide(pixels), as_dicom),
    }


def grey_files(pixels, as_dicom):
    modes = {
        "PNG": "L LA P",
        "TIFF": "L LA P",
        "BMP": "L P",
        "GIF": "L P",
        "JPEG2000": "L LA",
        "PPM": "L",
    }
    files = {f"{kind} {mode}": saved(pixels, kind, mode) for kind in modes for mode in modes[kind].split()}
    return files | {
        "PGM 16": saved(wide(pixels), "PPM"),
        "PGM plain": f"P2 # remark\n56 40 255 {' '.join(map(str, pixels.ravel()))}".encode(),
        "PGM 16 plain": f"P2 56 40 65535 {' '.join(map(str, wide(pixels).ravel()))}".encode(),
        "TIFF LZW": as_tiff(pixels, compression="lzw"),
        "TIFF white is zero": as_tiff(255 - pixels, photometric="miniswhite"),
        "TIFF 16 white is zero": as_tiff(wide(255 - pixels), photometric="miniswhite"),
        "DICOM": as_dicom(pixels),
        "DICOM MONOCHROME1": as_dicom(255 - pixels, "MONOCHROME1"),
        **deep_files(wide(pixels), as_dicom),
    }


def test_a_colour_picture_is_the_same_in_every_lossless_container(as_dicom):
    for name, data in colour_files(COLOUR, as_dicom).items():
        assert np.array_equal(pixels_of(data), COLOUR), name


@pytest.mark.parametrize("pixels", [GREY, GREY // 5], ids=["bright", "dark"])
def test_a_grey_picture_is_the_same_and_stays_grey_in_every_lossless_container(pixels, as_dicom):
    for name, data in grey_files(pixels, as_dicom).items():
        assert np.array_equal(pixels_of(data), pixels), name


def test_one_picture_in_every_lossless_container_is_stored_as_one_vector(as_dicom, tmp_path):
    files = {*grey_files(GREY, as_dicom).values(), *colour_files(np.dstack([GREY] * 3), as_dicom).values()}
    (images := tmp_path / "scans").mkdir()
    for number, data in enumerate(files):
        (images / str(number)).write_bytes(data)
    store = fs.Store(tmp_path / "store")
    fs.extract(store, "pixels,lbp@32,test_resnet@32", images=images, weights="random", name="net", strict=True)
    hashes = store.datasets.load()["hash"]
    assert len(hashes) == len(files) > 50
    for group in "pixels", "lbp", "net", "survey":
        spec, layer = store.features.find(Term(group))
        vectors = store.features[spec].read(hashes, layer)
        # A network's rounding may depend on an image's place in its batch.
        assert np.abs(vectors - vectors[0]).max() <= (1e-5 * vectors.max() if group == "net" else 0), group


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "GIF", "PPM"])
def test_one_bit_pixels_are_black_and_white(kind):
    assert np.array_equal(pixels_of(saved(GREY > 127, kind)), (GREY > 127) * 255)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_fewer_bits_in_a_16_bit_file_fill_the_range(bits, pixels, as_dicom):
    deep = np.rint(pixels / 255 * (2**bits - 1)).astype(np.uint16)
    files = deep_files(deep, as_dicom)
    files["own depth"] = imagecodecs.jpeg2k_encode(deep, reversible=True, bitspersample=bits)
    for name, data in files.items():
        assert np.array_equal(pixels_of(data), pixels), name


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.int16([[-1000, -490, 1550]]), [0, 51, 255]),
        (np.int8([[-128, 0, 127]]), [0, 128, 255]),
        (np.uint32([[100_000, 120_000, 200_000]]), [0, 51, 255]),
        (np.float32([[np.nan, -np.inf, 0, 0.2, 1, np.inf]]), [0, 0, 0, 51, 255, 255]),
        (np.int16([[-5, -5]]), [0, 0]),
        (np.float32([[0, 0.2008, 1.004]]), [0, 51, 255]),
    ],
)
def test_signed_huge_and_non_finite_pixels_are_neither_clipped_nor_wrapped(values, expected):
    assert pixels_of(as_tiff(values)).tolist() == [expected]


def test_what_hides_under_transparent_pixels_does_not_count():
    alpha = np.uint8(GREY > 127) * 255
    assert np.array_equal(pixels_of(saved(np.dstack([COLOUR, alpha]), "PNG")), COLOUR * (alpha > 0)[..., None])


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_ink_on_a_transparent_ground_stays_visible(ink, ground):
    drawn = GREY > 230
    layers = np.uint8(np.dstack([np.full(GREY.shape, ink)] * 3 + [drawn * 255]))
    files = [saved(layers, kind) for kind in ("PNG", "TIFF", "WEBP", "GIF")] + [saved(layers, "PNG", "LA")]
    files += [imagecodecs.png_encode(wide(layers)), saved(np.uint8(np.where(drawn, ink, 9)), "PNG", transparency=9)]
    for data in files:
        assert np.array_equal(decode(data).image.convert("L"), np.where(drawn, ink, ground))


@pytest.mark.parametrize(
    ("line", "fill", "ground"), [("black", "yellow", "white"), ("black", "white", "white"), ("white", "black", "black")]
)
def test_an_outline_stays_visible_whatever_fills_it(line, fill, ground):
    drawing, expected = Image.new("RGBA", (99, 99)), Image.new("RGB", (99, 99), ground)
    for image in drawing, expected:
        ImageDraw.Draw(image).ellipse((9, 9, 90, 90), fill, line)
    for kind in "PNG", "TIFF", "GIF":
        assert np.array_equal(decode(saved(np.asarray(drawing), kind)).image.convert("RGB"), expected), kind


def test_deep_transparency_equals_its_8_bit_twin():
    keyed = np.where(GREY > 200, 255, GREY).astype(np.uint8)
    twins = saved(keyed, "PNG", transparency=255), saved(wide(keyed), "PNG", transparency=65535)
    for data in twins:
        assert np.array_equal(pixels_of(data), GREY * (GREY <= 200))
    premultiplied = np.dstack([COLOUR // 2, np.full_like(GREY, 128)])
    for layers in premultiplied, wide(premultiplied):
        data = as_tiff(layers, photometric="rgb", extrasamples=["assocalpha"])
        assert np.array_equal(pixels_of(data), COLOUR // 2)


@pytest.mark.parametrize("tag", ["unassalpha", "assocalpha"])
@pytest.mark.parametrize("depth", [np.uint8, wide])
def test_an_infrared_band_that_is_tagged_as_alpha_is_left_out(depth, tag):
    data = as_tiff(depth(np.dstack([COLOUR, GREY])), photometric="rgb", extrasamples=[tag])
    assert np.array_equal(pixels_of(data), COLOUR)


def test_soft_ink_of_one_colour_keeps_its_alpha():
    assert np.array_equal(pixels_of(as_tiff(np.dstack([0 * COLOUR, GREY]))), 255 - GREY)


def test_two_channels_are_magenta_and_green():
    data = as_tiff(np.moveaxis(COLOUR[..., :2], 2, 0), imagej=True, metadata={"axes": "CYX"})
    assert np.array_equal(pixels_of(data), COLOUR[..., [0, 1, 0]])


@pytest.mark.parametrize("factor", [1, 256, 257])
def test_a_tiff_palette_may_run_to_255_or_65535(factor):
    palette = np.random.default_rng(2).integers(0, 256, (3, 256), np.uint16)
    assert np.array_equal(pixels_of(as_tiff(GREY, colormap=palette * factor)), palette.T[GREY])


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "tiff_lzw"), ("CMYK", "packbits"), ("P", "raw")],
)
def test_a_tiff_is_read_as_libtiff_reads_it(mode, compression):
    data = saved(COLOUR, "TIFF", mode, compression=compression)
    assert decode(data).image.convert("RGB").tobytes() == Image.open(BytesIO(data)).convert("RGB").tobytes()


def test_avif_is_read_and_heic_is_named_with_its_cure():
    assert np.abs(pixels_of(saved(GREY, "AVIF", "RGB", quality=100)) - GREY.astype(int)).max() <= 2
    with pytest.raises(UnreadableImageError, match="HEIC is not read; convert it to PNG"):
        decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(100))


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("pixels", [GREY, COLOUR, opaque(COLOUR)], ids=["grey", "colour", "alpha"])
def test_a_deep_avif_keeps_its_values(pixels, bits):
    values = np.uint16(pixels)
    np.atleast_3d(values)[..., 3:] = 2**bits - 1
    picture = decode(imagecodecs.avif_encode(values, level=100, bitspersample=bits, speed=10))
    assert np.array_equal(picture.deep.image((0, 255)), GREY if pixels.ndim == 2 else COLOUR)
    assert np.max(picture.image) == 255


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once_at_any_depth(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    expected = ImageOps.exif_transpose(Image.open(BytesIO(saved(GREY, "PNG", exif=exif))))
    for kind, pixels in ("PNG", GREY), ("PNG", wide(GREY)), ("TIFF", GREY), ("TIFF", wide(GREY)):
        assert np.array_equal(pixels_of(saved(pixels, kind, exif=exif)), expected), (kind, pixels.dtype)
    photo = saved(COLOUR, "JPEG", exif=exif)
    assert np.array_equal(pixels_of(photo), ImageOps.exif_transpose(Image.open(BytesIO(photo))))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("exif", [b"Exif\0\0garbage!", b"Exif\0\0II*\0\x08\0\0\0\x09\0\x12\x01"])
def test_broken_metadata_costs_no_picture_and_gives_no_warning_on_any_thread(kind, exif):
    data, filters = saved(GREY, kind, exif=exif), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert {picture.image.size for picture in pool.map(decode, [data] * 100)} == {(56, 40)}
    assert warnings.filters == filters


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP"])
def test_several_frames_are_refused_with_their_count(kind):
    more = [Image.fromarray(GREY // 2), Image.fromarray(GREY // 3)]
    with pytest.raises(UnreadableImageError, match="3 frames"):
        decode(saved(GREY, kind, save_all=True, append_images=more))


def test_a_stack_behind_one_tiff_page_is_refused():
    with pytest.raises(UnreadableImageError, match="5 frames"):
        decode(as_tiff(np.stack([GREY] * 5), imagej=True, truncate=True))


@pytest.mark.parametrize("marked", [0, 1])
@pytest.mark.parametrize("steps", [(1, 4), (4, 1)])
def test_a_preview_is_not_a_frame(steps, marked):
    with tifffile.TiffWriter(file := BytesIO()) as writer:
        for step in steps:
            writer.write(GREY[::step, ::step], subfiletype=marked * (step > 1), metadata=None)
    assert np.array_equal(pixels_of(file.getvalue()), GREY)
    photo = saved(COLOUR, "MPO", save_all=True, append_images=[Image.fromarray(COLOUR[::4, ::4])])
    assert decode(photo).image.size == (56, 40)


@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_the_pixel_limit_is_checked_from_the_header(side, as_dicom):
    png = saved(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    png = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    for data in png, as_dicom(GREY, Rows=side, Columns=side):
        with pytest.raises(UnreadableImageError, match="limit of 80,000,000"):
            decode(data)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_gives_no_picture(kind):
    data = saved(COLOUR, kind)
    with pytest.raises(UnreadableImageError, match=f"damaged.*{kind}"):
        decode(data[: len(data) * 3 // 4])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_missing_end_shows_without_decoding(kind):
    data = saved(COLOUR, kind)
    assert [is_cut_short(kind, each) for each in (data, data + b"trailer", data[:-20])] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(("data", "reason"), [(b"", "empty"), (b"<html>404</html>", "not a JPEG, PNG")])
def test_other_files_get_a_plain_reason(data, reason):
    with pytest.raises(UnreadableImageError, match=reason):
        decode(data)


@pytest.mark.parametrize(
    "text", [b"BMI,age,label\n21.5,40,normal\n", b"P5,normal\n", b"GIF,label\n", b"II,x\n", b"P1 0\nP2 1\n"]
)
def test_a_table_is_not_taken_for_an_image(text):
    assert not format_of(text)


@pytest.mark.parametrize("kind", [*FORMATS, "DICOM"])
@given(edits=st.lists(st.tuples(st.integers(4, 700), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_mangled_file_gives_a_picture_or_a_reason(kind, as_dicom, edits):
    data = bytearray(as_dicom(GREY) if kind == "DICOM" else saved(GREY, kind))
    for place, value in edits:
        data[place] = value
    with suppress(UnreadableImageError):
        assert decode(bytes(data)).image.mode in ("L", "RGB")


def test_facts_tell_formats_and_modes_apart():
    png, bmp, deep = (decode(saved(*each)) for each in [(GREY, "PNG"), (GREY, "BMP"), (wide(GREY), "PNG")])
    assert png.facts().dtype == np.float32
    assert png.facts()[2:].tolist() == [56, 40, len(saved(GREY, "PNG"))]
    assert (png.facts() == bmp.facts())[:2].tolist() == [False, True]
    assert (png.facts() == deep.facts())[:2].tolist() == [True, False]


def test_a_plain_image_loads_no_other_codec():
    script = (
        "import sys; from featurestore.images.decoding import decode; decode(sys.stdin.buffer.read());"
        "print({'pydicom', 'tifffile', 'imagecodecs'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=saved(GREY, "PNG")).strip() == b"set()"


def test_premultiplied_twins_are_equal_though_their_alpha_is_nowhere_clear():
    shares = np.dstack([np.linspace(0, 0.5, 64 * 64).reshape(64, 64)] * 3 + [np.full((64, 64), 0.5)])
    shares[:4, :4], pictures = 1, []
    for kind in np.uint8, np.uint16:
        values = np.rint(shares * np.iinfo(kind).max).astype(kind)
        tifffile.imwrite(file := BytesIO(), values, photometric="rgb", extrasamples=["assocalpha"])
        pictures.append(np.asarray(decode(file.getvalue()).image.convert("RGB"), int))
    assert np.abs(pictures[0] - pictures[1]).max() <= 1
