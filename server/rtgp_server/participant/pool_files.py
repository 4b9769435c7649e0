"""Checks of the files that a pool names, shared by the server and the command line. Nothing here opens a path."""

import io
import mimetypes
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from PIL import Image, ImageOps

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp_server.api.limits import MAX_MEDIA_FILE_BYTES, MAX_MEDIA_PIXELS, MAX_MEDIA_TOTAL_BYTES
from rtgp_server.storage.media import MediaFile

THUMBNAIL_SIZE_PX = (192, 192)
_KINDS = ("image", "audio", "video")


class MediaFormat(NamedTuple):
    media_type: str
    signature: bytes = b""
    """A pattern for the first bytes of a sound or clip. Pictures are decoded instead."""

    @property
    def kind(self) -> str:
        return self.media_type.partition("/")[0]


_MP4_SIGNATURE = rb"....ftyp"
FORMAT_BY_SUFFIX = {
    ".png": MediaFormat("image/png"),
    ".jpg": MediaFormat("image/jpeg"),
    ".jpeg": MediaFormat("image/jpeg"),
    ".gif": MediaFormat("image/gif"),
    ".webp": MediaFormat("image/webp"),
    ".wav": MediaFormat("audio/wav", rb"RIFF....WAVE"),
    ".mp3": MediaFormat("audio/mpeg", rb"ID3|\xff[\xe0-\xff]"),
    ".flac": MediaFormat("audio/flac", rb"fLaC"),
    ".ogg": MediaFormat("audio/ogg", rb"OggS"),
    ".m4a": MediaFormat("audio/mp4", _MP4_SIGNATURE),
    ".mp4": MediaFormat("video/mp4", _MP4_SIGNATURE),
    ".webm": MediaFormat("video/webm", rb"\x1a\x45\xdf\xa3"),
}
"""Only formats that cannot hold a script."""


def needs_media(experiment: Experiment) -> bool:
    """Whether the pool names pictures, sounds or clips, and the default page is to present them."""
    return experiment.participants.page_url is None and any(
        _get_suffix(item) in FORMAT_BY_SUFFIX or str(mimetypes.guess_file_type(item)[0]).startswith(_KINDS)
        for item in experiment.pool or {}
    )


def get_format(item: str) -> MediaFormat:
    if media_format := FORMAT_BY_SUFFIX.get(_get_suffix(item)):
        return media_format
    raise FieldError(("pool", item), f"the file type must be one of {', '.join(FORMAT_BY_SUFFIX)}")


def check_sizes(byte_count_by_item: Mapping[str, int]) -> None:
    for item, byte_count in byte_count_by_item.items():
        if byte_count > MAX_MEDIA_FILE_BYTES:
            raise FieldError(("pool", item), f"has {byte_count:,} bytes; the limit is {MAX_MEDIA_FILE_BYTES:,}")
    if (total := sum(byte_count_by_item.values())) > MAX_MEDIA_TOTAL_BYTES:
        raise FieldError(("pool",), f"its files have {total:,} bytes; the limit is {MAX_MEDIA_TOTAL_BYTES:,}")


def validate_media(experiment: Experiment, content_by_name: Mapping[str, bytes]) -> list[MediaFile]:
    """One checked file for each item of the pool. A file has its item's name, or that name without its directory."""
    name_by_item = _match_names(list(experiment.pool or {}), content_by_name)
    check_sizes({item: len(content_by_name[name]) for item, name in name_by_item.items()})
    item_by_kind = {get_format(item).kind: item for item in name_by_item}
    if len(item_by_kind) > 1:
        raise FieldError(("pool",), f"must be all pictures, all sounds or all clips; got {list(item_by_kind.values())}")
    return [_validate_file(item, content_by_name[name]) for item, name in name_by_item.items()]


def _match_names(items: list[str], content_by_name: Mapping[str, bytes]) -> dict[str, str]:
    base_name_counts = Counter(PurePosixPath(item).name for item in items)
    name_by_item = {}
    for item in items:
        get_format(item)
        base_name = PurePosixPath(item).name
        name_by_item[item] = item if item in content_by_name or base_name_counts[base_name] > 1 else base_name
        if name_by_item[item] not in content_by_name:
            raise FieldError(("pool", item), "the file is missing from the upload")
    if unused_names := content_by_name.keys() - name_by_item.values():
        raise FieldError(("media", min(unused_names)), "is not an item of the pool")
    return name_by_item


def _validate_file(item: str, content: bytes) -> MediaFile:
    media_format = get_format(item)
    if media_format.kind == "image":
        return MediaFile(item, media_format.media_type, content, _create_thumbnail(item, content))
    if not re.match(media_format.signature, content, re.DOTALL):
        raise FieldError(("pool", item), f"is not a readable {media_format.media_type} file")
    return MediaFile(item, media_format.media_type, content, None)


def _create_thumbnail(item: str, content: bytes) -> bytes:
    """Decodes the whole picture, and so detects a truncated one."""
    try:
        with Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "GIF", "WEBP"]) as image:
            if image.width * image.height > MAX_MEDIA_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, THUMBNAIL_SIZE_PX)
            thumbnail = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise FieldError(("pool", item), f"has more than the limit of {MAX_MEDIA_PIXELS:,} pixels") from None
    except OSError, SyntaxError, ValueError:
        raise FieldError(("pool", item), "is not a readable PNG, JPEG, GIF or WebP picture") from None
    thumbnail.thumbnail(THUMBNAIL_SIZE_PX)
    thumbnail.save(output := io.BytesIO(), "WEBP")
    return output.getvalue()


def _get_suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
