//! Aligned columns.

use std::collections::BTreeMap;

use console::{Alignment, Style, measure_text_width, pad_str};

use super::text::safe;

/// The cells of a row, and the issues that are listed under it.
pub(super) type Row = (Vec<String>, Vec<String>);

/// Keys and values in two columns.
pub(super) fn pairs(map: &BTreeMap<String, String>, indent: &str) -> String {
    let rows = map.iter().map(|(key, value)| (vec![key.clone(), value.clone()], Vec::new()));
    table(&Vec::from_iter(rows), indent)
}

pub(super) fn table(rows: &[Row], indent: &str) -> String {
    let rows: Vec<(Vec<String>, _)> = rows
        .iter()
        .map(|(cells, issues)| (cells.iter().map(|cell| safe(cell)).collect(), issues))
        .collect();
    // A row's last cell is never padded, so a long one does not widen the column.
    let width_of = |column: usize| {
        let inner = rows.iter().filter(|(cells, _)| column + 1 < cells.len());
        inner.map(|(cells, _)| measure_text_width(&cells[column])).max().unwrap_or(0)
    };
    let widths: Vec<usize> =
        (0..rows.iter().map(|(cells, _)| cells.len()).max().unwrap_or(0)).map(width_of).collect();
    let mut text = String::new();
    for (cells, issues) in &rows {
        let cells: Vec<_> = cells
            .iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None))
            .collect();
        text += &format!("{indent}{}\n", cells.join("  ").trim_end());
        for issue in *issues {
            text += &format!("{indent}  {}\n", Style::new().red().apply_to(safe(issue)));
        }
    }
    text
}
