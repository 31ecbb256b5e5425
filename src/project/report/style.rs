//! A report's colours and fonts, parsed so that nothing else can reach its style sheet.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::payload::{BlockSpec, StyleSpec, Text, Theme};
use super::within;
use crate::diagnostic::{Diagnostic, Mistakes, Result, SourceFile, problem};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Colour {
    /// Red, green, blue and opacity.
    channels: [u8; 4],
    is_dark: bool,
}

impl FromStr for Colour {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        let colour = csscolorparser::parse(text).map_err(|_| {
            problem!("`{text}` is not a colour")
                .help("write one like \"#1f3a5f\", `navy` or `rgb(31, 58, 95)`")
        })?;
        let colour = colour.clamp();
        let [lightness, _, _, opacity] = colour.to_oklaba();
        Ok(Self { channels: colour.to_rgba8(), is_dark: lightness < 0.6 && opacity > 0.5 })
    }
}

impl Colour {
    pub fn rgb(self) -> u32 {
        u32::from_be_bytes(self.channels) >> 8
    }

    fn theme(self) -> Theme {
        if self.is_dark { Theme::Dark } else { Theme::Light }
    }

    /// A colour of text that can be read on this one.
    fn ink(self) -> Self {
        let channels = if self.is_dark { [255, 255, 255, 255] } else { [22, 32, 46, 255] };
        Self { channels, is_dark: !self.is_dark }
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{:06x}", self.rgb())?;
        if self.channels[3] == u8::MAX { Ok(()) } else { write!(f, "{:02x}", self.channels[3]) }
    }
}

impl Serialize for Colour {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A list of font names, as CSS.
#[derive(Debug, Serialize)]
pub struct Fonts(String);

impl FromStr for Fonts {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self> {
        let font = |name: &str| {
            let name = name.trim().trim_matches(['"', '\'']);
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || " -_.".contains(c)) {
                return Err(problem!("`{name}` is not the name of a font")
                    .help("list names with commas between, such as `Georgia, serif`"));
            }
            // In quotes, a keyword such as `sans-serif` would be taken for a font's name.
            let is_keyword = name.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
            Ok(if is_keyword { name.to_owned() } else { format!("\"{name}\"") })
        };
        text.split(',').map(font).process_results(|mut names| Self(names.join(", ")))
    }
}

/// `report_style`.
#[derive(Debug, Default, Serialize)]
pub struct Style {
    pub header_background: Option<Colour>,
    pub header_ink: Option<Colour>,
    even_row: Option<Colour>,
    odd_row: Option<Colour>,
    hovered_row: Option<Colour>,
    border: Option<Colour>,
    fonts: Option<Fonts>,
    theme: Option<Theme>,
}

impl Style {
    pub(super) fn read(spec: &StyleSpec, file: &Arc<SourceFile>) -> Result<Self, Mistakes> {
        let mut mistakes = Mistakes::default();
        let mut colour = |text: &Option<Text>| mistakes.keep(file.parse::<Colour>(text.as_ref()?));
        let header_background = colour(&spec.header_bg_color);
        let header_ink = colour(&spec.header_text_color).or(header_background.map(Colour::ink));
        let (even_row, odd_row) = (colour(&spec.row_bg_color_even), colour(&spec.row_bg_color_odd));
        let (hovered_row, border) = (colour(&spec.row_hover_color), colour(&spec.border_color));
        let fonts = spec.font_family.as_ref().and_then(|fonts| mistakes.keep(file.parse(fonts)));
        // Text that followed the reader's theme could vanish on rows of a fixed colour.
        let suited = odd_row.or(even_row).or(hovered_row);
        let theme = spec.theme.or(suited.map(Colour::theme));
        mistakes.check()?;
        Ok(Self { header_background, header_ink, even_row, odd_row, hovered_row, border, fonts, theme })
    }
}

/// How one block stands out.
#[derive(Debug, Default, Serialize)]
pub struct Emphasis {
    pub indent: u8,
    pub bold: bool,
    pub italic: bool,
    pub background: Option<Colour>,
    pub ink: Option<Colour>,
    /// The one that suits the background, if there is a background.
    theme: Option<Theme>,
}

impl Emphasis {
    pub(super) fn read(spec: &BlockSpec, file: &Arc<SourceFile>) -> Result<Self> {
        let colour = |text: &Option<Text>| text.as_ref().map(|text| file.parse::<Colour>(text)).transpose();
        let background = colour(&spec.cell_bg_color)?;
        Ok(Self {
            indent: within(file, "indent", &spec.indent, 0..=8)?.unwrap_or(0) as u8,
            bold: spec.text_bold,
            italic: spec.text_italic,
            background,
            ink: colour(&spec.cell_text_color)?.or(background.map(Colour::ink)),
            theme: background.map(Colour::theme),
        })
    }
}
