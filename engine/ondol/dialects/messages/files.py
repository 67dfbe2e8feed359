"""An image or a document as a block of each wire format, or the reason why that provider cannot take it."""

import hashlib
from collections.abc import Callable, Collection

from ondol.attachments import COMMON_IMAGES, EXTENSIONS, PDF, Attachment
from ondol.catalog.model import Model
from ondol.errors import RenderError
from ondol.jsontext import Json, present
from ondol.limits import MB

_WEB = ("https", "http")
_GEMINI_IMAGES = ("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif")
_BEDROCK_DOCUMENTS = [name for name in EXTENSIONS if not name.startswith("image/")]
_BEDROCK_IMAGE_BYTES = 3.75 * MB
_BEDROCK_DOCUMENT_BYTES = 4.5 * MB
_BEDROCK_DOCUMENTS_AT_ONCE = 5
_CLAUDE_IMAGE_BYTES = 7.5 * MB
"""That is 10 MB in base64."""
_CLAUDE_IMAGES_AT_ONCE = 600
_OPENAI_IMAGE_BYTES = 20 * MB
_LONGEST_SIDE = 8000
_MANY_IMAGES, _LONGEST_SIDE_OF_MANY = 20, 2000


def file_block(model: Model, file: Attachment) -> Json:
    """Raises `RenderError`."""
    return _WRITERS[model.dialect](model, file)


def check_together(model: Model, files: list[Attachment]) -> None:
    """The limits on files that one request holds. It may hold others too, which only the provider counts."""
    images = [file for file in files if file.kind == "image"]
    if model.dialect == "bedrock" and len(files) - len(images) > _BEDROCK_DOCUMENTS_AT_ONCE:
        raise refusal(model, f"takes at most {_BEDROCK_DOCUMENTS_AT_ONCE} documents at once")
    if model.dialect == "bedrock" or model.is_claude:
        _check_sides(model, images, _LONGEST_SIDE, "an image")
    if model.is_claude and len(images) > _MANY_IMAGES:
        if len(images) > _CLAUDE_IMAGES_AT_ONCE:
            raise refusal(model, f"takes at most {_CLAUDE_IMAGES_AT_ONCE} images at once")
        _check_sides(model, images, _LONGEST_SIDE_OF_MANY, f"over {_MANY_IMAGES} images at once")


def _check_sides(model: Model, images: list[Attachment], most: int, what: str) -> None:
    longest = max((max(image.pixels) for image in images if image.pixels), default=0)
    if longest > most:
        raise refusal(
            model, f"takes {what} only with sides of up to {most:,} pixels, and one has {longest:,}"
        )


def refusal(model: Model, reason: str) -> RenderError:
    return RenderError("unsupported_file", f"{model.name} {reason}.", attr="variables")


def _check(model: Model, file: Attachment, schemes: Collection[str], types: Collection[str] | None) -> None:
    if file.url and file.scheme not in schemes:
        raise refusal(
            model,
            f"takes no {file.kind} by {file.scheme} URL, and Ondol fetches none. "
            "Send the file itself, as a `data:` URL",
        )
    if types and file.media_type and file.media_type not in types:
        taken = ", ".join(EXTENSIONS[name] for name in types)
        raise refusal(model, f"takes no {file.kind} of type {file.media_type} in this way, only {taken}")


def _anthropic(model: Model, file: Attachment) -> Json:
    if file.is_text and file.data:
        try:
            source = {"type": "text", "media_type": "text/plain", "data": file.content.decode("utf-8-sig")}
        except UnicodeDecodeError:
            raise refusal(model, "takes a text document only in UTF-8") from None
        return {"type": "document", "source": source}
    _check(model, file, _WEB, COMMON_IMAGES if file.kind == "image" else [PDF])
    if file.kind == "image" and file.size > _CLAUDE_IMAGE_BYTES:
        raise refusal(model, "takes no image over 7.5 MB")
    if file.url:
        return {"type": file.kind, "source": {"type": "url", "url": file.url}}
    return {"type": file.kind, "source": {"type": "base64", "media_type": file.media_type, "data": file.data}}


def _responses(model: Model, file: Attachment) -> Json:
    if file.kind == "image":
        _check_openai_image(model, file)
        return {"type": "input_image", "image_url": file.as_url, "detail": "auto"}
    _check(model, file, _WEB, None)
    return {"type": "input_file", **({"file_url": file.url} if file.url else _named_data(model, file))}


def _chat(model: Model, file: Attachment) -> Json:
    if file.kind == "image":
        if model.dialect == "compatible":
            _check(model, file, _WEB, None)
        else:
            _check_openai_image(model, file)
        return {"type": "image_url", "image_url": {"url": file.as_url}}
    _check(model, file, (), [PDF])
    return {"type": "file", "file": _named_data(model, file)}


def _check_openai_image(model: Model, file: Attachment) -> None:
    _check(model, file, _WEB, COMMON_IMAGES)
    if file.size > _OPENAI_IMAGE_BYTES:
        raise refusal(model, "takes no image over 20 MB")


def _named_data(model: Model, file: Attachment) -> Json:
    """OpenAI reads a file's type from its name."""
    if not file.extension:
        raise refusal(model, f"takes no document of type {file.media_type}")
    return {"filename": f"document.{file.extension}", "file_data": file.as_url}


def _bedrock(model: Model, file: Attachment) -> Json:
    _check(model, file, ("s3",), COMMON_IMAGES if file.kind == "image" else _BEDROCK_DOCUMENTS)
    if not file.extension:
        raise refusal(model, "needs a file's format, so its s3 URL must end in an extension such as `.png`")
    source = {"s3Location": {"uri": file.url}} if file.url else {"bytes": file.data}
    if file.kind == "image":
        if file.size > _BEDROCK_IMAGE_BYTES:
            raise refusal(model, "takes no image over 3.75 MB")
        return {"image": {"format": file.extension, "source": source}}
    # Newer models take larger files of these two types than Converse states.
    if file.size > _BEDROCK_DOCUMENT_BYTES and file.extension not in ("pdf", "docx"):
        raise refusal(model, f"takes no {file.extension} document over 4.5 MB")
    # Names must differ within a request, and stay the same between requests.
    name = f"document {hashlib.sha256((file.url or file.data).encode()).hexdigest()[:8]}"
    return {"document": {"format": file.extension, "name": name, "source": source}}


def _gemini(model: Model, file: Attachment) -> Json:
    types = _GEMINI_IMAGES if file.kind == "image" else None if file.is_text else [PDF]
    _check(model, file, (*_WEB, "gs"), types)
    if file.scheme == "gs" and not file.media_type:
        raise refusal(model, "needs a file's type, so its gs URL must end in an extension such as `.png`")
    if file.url:
        return {"fileData": present(mimeType=file.media_type, fileUri=file.url)}
    return {"inlineData": {"mimeType": file.media_type, "data": file.data}}


_WRITERS: dict[str, Callable[[Model, Attachment], Json]] = {
    "anthropic": _anthropic,
    "openai": _responses,
    "openai-chat": _chat,
    "compatible": _chat,
    "bedrock": _bedrock,
    "gemini": _gemini,
}
