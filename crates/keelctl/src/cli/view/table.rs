//! Aligned columns.

use console::{Alignment, Style, measure_text_width, pad_str};

use super::text::safe;

/// Rows of cells in aligned columns, each followed by its issues.
pub(super) fn table(rows: &[(Vec<String>, Vec<String>)], indent: &str) -> String {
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
