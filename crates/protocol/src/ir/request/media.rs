//! Images, documents and audio.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Content;
use crate::Failure;
use crate::request::context::{
    TranslationContext, build_foreign_state_error, build_untranslatable_error, require_support,
};
use crate::signature::to_standard_base64;
use json::{Str, Writer};

const BY_EXTENSION: [(&str, &str); 6] = [
    (".png", "image/png"),
    (".jpg", "image/jpeg"),
    (".jpeg", "image/jpeg"),
    (".gif", "image/gif"),
    (".webp", "image/webp"),
    (".pdf", "application/pdf"),
];

#[derive(Clone, Copy, Default)]
pub struct Media<'a> {
    /// Inferred for a URL.
    pub mime: Str<'a>,
    /// Base64 data or a URL.
    pub source: Str<'a>,
    pub is_url: bool,
    pub file_name: Str<'a>,
    /// OpenAI's `detail`.
    pub detail: Str<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MediaKind {
    Image,
    Pdf,
    /// WAV or MP3, with Chat's name for the format.
    Audio(&'static str),
    Other,
}

impl<'a> Media<'a> {
    pub fn from_base64(mime: Str<'a>, source: Str<'a>) -> Self {
        let mime = if mime == "image/jpg" { Str::from_escaped("image/jpeg") } else { mime };
        Self { mime, source, ..Self::default() }
    }

    /// Parses an HTTP or data URL. `fallback` is the MIME type to use if the URL implies none.
    pub fn from_url(url: Str<'a>, fallback: Str<'a>) -> Result<Self, Failure> {
        let escaped = url.escaped();
        if let Some(rest) = escaped.strip_prefix(b"data:") {
            // No JSON escape contains a comma or a semicolon, so splitting at them is safe.
            let (head, data) = rest.split_at(memchr::memchr(b',', rest).unwrap_or(0));
            require_support(head.ends_with(b";base64"), "a data URL is not in base64")?;
            let mime = Str::from_escaped(&head[..memchr::memchr(b';', head).unwrap_or(0)]);
            return Ok(Self::from_base64(mime.filled().unwrap_or(fallback), Str::from_escaped(&data[1..])));
        }
        let address = url.decode().to_ascii_lowercase();
        if is_upload(&address) {
            return Err(build_foreign_state_error("fileUri"));
        }
        require_support(address.starts_with("http"), "an image or file has neither data nor an HTTP URL")?;
        let path = address.split(['?', '#']).next().unwrap_or_default();
        let known = BY_EXTENSION.iter().find(|(extension, _)| path.ends_with(extension));
        let mime = known.map_or(fallback, |(_, mime)| Str::from_escaped(*mime));
        Ok(Self { mime, source: url, is_url: true, ..Self::default() })
    }

    /// Converts a text file to text content, which every model accepts.
    pub fn into_content(self, context: &TranslationContext<'a>) -> Content<'a> {
        if !self.is_url
            && (self.mime.escaped().starts_with(b"text") || self.mime == "application/json")
            && let Ok(bytes) = STANDARD.decode(to_standard_base64(&self.source.to_bytes()))
            && let Ok(text) = String::from_utf8(bytes)
        {
            return Content::Text(context.alloc_text(text));
        }
        let corrected = self.correct_type().inspect(|_| context.add_note("corrected the media type of an inline file"));
        Content::Media(context.alloc_value(corrected.unwrap_or(self)))
    }

    /// Returns `None` unless the data's first bytes identify another type than `mime`.
    pub fn correct_type(self) -> Option<Self> {
        let detected = detect_media_type(self.source).filter(|detected| !self.is_url && self.mime != *detected)?;
        Some(Self { mime: Str::from_escaped(detected), ..self })
    }

    pub fn kind(&self) -> MediaKind {
        match &*self.mime.to_bytes() {
            b"application/pdf" => MediaKind::Pdf,
            b"audio/wav" | b"audio/x-wav" => MediaKind::Audio("wav"),
            b"audio/mp3" | b"audio/mpeg" => MediaKind::Audio("mp3"),
            mime if mime.starts_with(b"image/") => MediaKind::Image,
            _ => MediaKind::Other,
        }
    }

    /// Whether it is in one of the image formats that every API accepts.
    pub fn is_common_image(&self) -> bool {
        self.kind() == MediaKind::Image && BY_EXTENSION.iter().any(|(_, mime)| self.mime == *mime)
    }

    pub fn check_support(&self, context: &TranslationContext<'_>) -> Result<(), Failure> {
        match self.kind() {
            MediaKind::Image => context.check_images()?,
            MediaKind::Pdf => context.check_documents()?,
            MediaKind::Audio(_) | MediaKind::Other => {}
        }
        if context.target.api().adapter().accepts_media(self) {
            Ok(())
        } else {
            Err(build_untranslatable_error(if self.is_url { "media type at a URL" } else { "media type" }, self.mime))
        }
    }

    pub fn write_url(&self, writer: &mut Writer) {
        writer.string(|writer| {
            if !self.is_url {
                writer.verbatim("data:").append(self.mime).verbatim(";base64,");
            }
            writer.append(self.source);
        });
    }

    /// OpenAI requires a file name for every document.
    pub fn name(&self) -> Str<'a> {
        self.file_name.filled().unwrap_or(Str::from_escaped("document.pdf"))
    }
}

/// Identifies a common image format or PDF by the magic number at the start of `base64`.
pub fn detect_media_type(base64: Str<'_>) -> Option<&'static str> {
    // JSON may escape `/` as `\/`.
    let start: Vec<u8> = base64.escaped().iter().copied().filter(|&byte| byte != b'\\').take(16).collect();
    match STANDARD.decode(to_standard_base64(&start)).ok()?[..] {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P'] => Some("image/webp"),
        [b'%', b'P', b'D', b'F', b'-', ..] => Some("application/pdf"),
        _ => None,
    }
}

/// Whether `address` refers to a file that only Google can read.
pub fn is_upload(address: &str) -> bool {
    address.starts_with("gs://")
        || address.starts_with("files/")
        || address.contains("//generativelanguage.googleapis.com/")
}
