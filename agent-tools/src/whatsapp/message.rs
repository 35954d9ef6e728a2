//! The JSON of one message, checked against WhatsApp's rules before it is sent.

use agent_core::Faults;
use agent_core::template::Template;
use serde_json::{Value, json};

use super::{ButtonKind, TemplateBody, TemplateHeader, TemplateMedia, WhatsAppSettings};
use crate::CallError;
use crate::request::{Parameters, Slot, UrlTemplate, Values, encode_path};

const MAX_HEADER_CHARS: usize = 60;
const MAX_BODY_CHARS: usize = 1024;
/// The limit for the body of a message that has no header and no buttons.
const MAX_LONE_BODY_CHARS: usize = 32_768;
const MAX_BUTTONS: usize = 10;

#[derive(Debug)]
pub(super) struct Message {
    template: String,
    language: Text,
    to: Text,
    header: Option<Header>,
    body: Vec<Named>,
    buttons: Vec<(usize, ButtonKind, Text)>,
}

#[derive(Debug)]
enum Header {
    Text(Named),
    Media { kind: &'static str, link: Option<UrlTemplate>, fields: Vec<(&'static str, Text)> },
}

/// A text parameter, with its name if the template names them.
#[derive(Debug)]
struct Named(Option<String>, Text);

#[derive(Debug)]
struct Text {
    /// Its name in error messages.
    label: String,
    template: Template,
}

struct Compiler<'a> {
    parameters: &'a mut Parameters,
    faults: &'a mut Faults,
}

impl Compiler<'_> {
    fn text(&mut self, field: &str, source: &str) -> Text {
        if source.trim().is_empty() {
            self.faults.add(field, "cannot be empty");
        }
        let template = self.parameters.template(source, Slot::Required);
        let template = self.faults.check(field, template).unwrap_or_default();
        let label = template.sole_name().unwrap_or(field).to_owned();
        Text { label, template }
    }

    fn header(&mut self, header: &TemplateHeader) -> Header {
        match header {
            TemplateHeader::Text { text, name } => {
                Header::Text(Named(name.clone(), self.text("header.text", text)))
            }
            TemplateHeader::Image(media) => self.media("image", media),
            TemplateHeader::Video(media) => self.media("video", media),
            TemplateHeader::Document(media) => self.media("document", media),
        }
    }

    fn media(&mut self, kind: &'static str, media: &TemplateMedia) -> Header {
        if media.link.is_some() == media.id.is_some() {
            self.faults.add("header", "give either `link` or `id`");
        }
        if media.filename.is_some() && kind != "document" {
            self.faults.add("header.filename", "only a document has one: remove it");
        }
        let link = media.link.as_ref().map(|link| UrlTemplate::new(link, self.parameters));
        let link = link.and_then(|link| self.faults.check("header.link", link));
        let fields = [("id", &media.id), ("filename", &media.filename)].into_iter();
        let fields = fields.filter_map(|(key, source)| {
            Some((key, self.text(&format!("header.{key}"), source.as_ref()?)))
        });
        Header::Media { kind, link, fields: fields.collect() }
    }

    fn body(&mut self, body: &TemplateBody) -> Vec<Named> {
        match body {
            TemplateBody::Positional(values) => (values.iter().enumerate())
                .map(|(index, value)| Named(None, self.text(&format!("body.{index}"), value)))
                .collect(),
            TemplateBody::Named(values) => {
                if !values.keys().all(|name| is_identifier(name) && name.parse::<u32>().is_err()) {
                    let remedy =
                        "names are lower-case words with `_`; for {{1}} and {{2}}, write a list";
                    self.faults.add("body", remedy);
                }
                (values.iter())
                    .map(|(name, value)| {
                        Named(Some(name.clone()), self.text(&format!("body.{name}"), value))
                    })
                    .collect()
            }
        }
    }
}

fn is_identifier(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

impl Message {
    pub(super) fn new(
        settings: &WhatsAppSettings,
        parameters: &mut Parameters,
        faults: &mut Faults,
    ) -> Self {
        let template =
            (settings.template.clone()).unwrap_or_else(|| settings.name.replace('-', "_"));
        if !is_identifier(&template) {
            faults.add(
                "template",
                "set it to the template's name at WhatsApp: lower-case letters, digits and `_`",
            );
        }
        let mut compiler = Compiler { parameters, faults };
        let mut buttons: Vec<(usize, _, _)> = Vec::new();
        for (position, button) in settings.buttons.iter().enumerate() {
            let index = button.index.unwrap_or(position);
            if index >= MAX_BUTTONS || buttons.iter().any(|(taken, ..)| *taken == index) {
                let remedy = "must be from 0 to 9, and differ from the other buttons'";
                compiler.faults.add(format!("buttons.{position}.index"), remedy);
            }
            let value = compiler.text(&format!("buttons.{position}.value"), &button.value);
            buttons.push((index, button.kind, value));
        }
        Self {
            template,
            language: compiler.text("language", &settings.language),
            to: compiler.text("to", &settings.to),
            header: settings.header.as_ref().map(|header| compiler.header(header)),
            body: compiler.body(&settings.body),
            buttons,
        }
    }

    pub(super) fn render(&self, values: &mut Values<'_>) -> Result<Value, CallError> {
        let mut components = Vec::new();
        if let Some(header) = &self.header {
            components.push(json!({ "type": "header", "parameters": [header.render(values)?] }));
        }
        if !self.body.is_empty() {
            let (mut chars_left, too_long) = if self.header.is_none() && self.buttons.is_empty() {
                (
                    MAX_LONE_BODY_CHARS,
                    "takes the message past WhatsApp's 32,768 characters: shorten it",
                )
            } else {
                (MAX_BODY_CHARS, "takes the message past WhatsApp's 1,024 characters: shorten it")
            };
            let parameters = (self.body.iter())
                .map(|value| value.render(values, &mut chars_left, too_long))
                .collect::<Result<Value, _>>()?;
            components.push(json!({ "type": "body", "parameters": parameters }));
        }
        for (index, kind, text) in &self.buttons {
            let (sub_type, key, value) = match kind {
                ButtonKind::Url => ("url", "text", encode_path(&text.template, values)?),
                ButtonKind::QuickReply => ("quick_reply", "payload", text.render(values)?),
                ButtonKind::CopyCode => ("copy_code", "coupon_code", text.render(values)?),
            };
            components.push(json!({
                "type": "button",
                "sub_type": sub_type,
                "index": index.to_string(),
                "parameters": [{ "type": key, key: value }],
            }));
        }

        let (address_key, address) = recipient(&self.to.label, self.to.render(values)?)?;
        let language = self.language.render(values)?.replace('-', "_");
        let mut message = json!({
            "messaging_product": "whatsapp",
            "recipient_type": "individual",
            address_key: address,
            "type": "template",
            "template": {
                "name": self.template,
                "language": { "code": language, "policy": "deterministic" },
            },
        });
        if !components.is_empty() {
            message["template"]["components"] = components.into();
        }
        Ok(message)
    }
}

impl Header {
    fn render(&self, values: &mut Values<'_>) -> Result<Value, CallError> {
        match self {
            Self::Text(text) => {
                let too_long = "is longer than the 60 characters of a header: shorten it";
                text.render(values, &mut { MAX_HEADER_CHARS }, too_long)
            }
            Self::Media { kind, link, fields } => {
                let mut media = json!({});
                if let Some(link) = link {
                    media["link"] = link.render(values)?.as_str().into();
                }
                for (key, text) in fields {
                    media[key] = text.render(values)?.into();
                }
                Ok(json!({ "type": kind, *kind: media }))
            }
        }
    }
}

impl Named {
    fn render(
        &self,
        values: &mut Values<'_>,
        chars_left: &mut usize,
        too_long: &'static str,
    ) -> Result<Value, CallError> {
        let Self(name, text) = self;
        let value = text.render(values)?;
        *chars_left = (chars_left.checked_sub(value.chars().count()))
            .ok_or_else(|| CallError::value(&text.label, too_long))?;
        let mut parameter = json!({ "type": "text", "text": value });
        if let Some(name) = name {
            parameter["parameter_name"] = name.as_str().into();
        }
        Ok(parameter)
    }
}

impl Text {
    /// WhatsApp refuses line breaks, tabs and long runs of spaces, so each gap becomes one space.
    fn render(&self, values: &mut Values<'_>) -> Result<String, CallError> {
        let text = values.text(&self.template, ", ")?;
        let is_gap = |c: char| c.is_control() || matches!(c, ' ' | '\u{2028}' | '\u{2029}');
        let words: Vec<&str> = text.split(is_gap).filter(|word| !word.is_empty()).collect();
        let text = words.join(" ");
        match text.trim() {
            "" => Err(CallError::value(&self.label, "is empty, and WhatsApp needs a value")),
            _ => Ok(text),
        }
    }
}

/// The key and the value that address a phone number, or a business-scoped user id like `US.1349`.
fn recipient(label: &str, address: String) -> Result<(&'static str, String), CallError> {
    let address: String = address.chars().filter_map(normalise).collect();
    if let Some((country, id)) = address.split_once('.')
        && matches!(country.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z'])
        && !id.is_empty()
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.')
    {
        return Ok(("recipient", address));
    }
    // `(0)` marks the digit that is dialled only within the country.
    let mut number = address.replace("(0)", "");
    number.retain(|c| !c.is_whitespace() && !"-.()/".contains(c));
    match number.as_bytes() {
        [b'+', b'1'..=b'9', rest @ ..]
            if (6..=14).contains(&rest.len()) && rest.iter().all(u8::is_ascii_digit) =>
        {
            Ok(("to", number))
        }
        // Without the `+`, WhatsApp may add the sender's country code and reach a stranger.
        _ => Err(CallError::value(
            label,
            "must be a phone number with `+` and its country code, such as +15555550100",
        )),
    }
}

/// Normalises a character that an address book or another keyboard put into a number. Returns `None` for an
/// invisible one.
fn normalise(c: char) -> Option<char> {
    // Arabic-Indic, Persian, Devanagari, Bengali, Thai and full-width digits.
    const ZEROS: [u32; 6] = [0x660, 0x6f0, 0x966, 0x9e6, 0xe50, 0xff10];
    let digit =
        ZEROS.iter().find_map(|zero| char::from_digit(u32::from(c).checked_sub(*zero)?, 10));
    match c {
        // Marks of direction, and others that cannot be seen.
        '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' => None,
        '\u{2060}'..='\u{2069}' | '\u{feff}' => None,
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '－' => Some('-'),
        '＋' => Some('+'),
        '（' => Some('('),
        '）' => Some(')'),
        _ => digit.or(Some(c)),
    }
}
