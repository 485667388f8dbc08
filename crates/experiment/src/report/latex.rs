//! The tables for a paper. They need only booktabs, and fit the narrowest usual page.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

use super::Report;
use super::grid::{Grid, Line};
use super::text::{cells, escaped};

/// In points. The text of LaTeX's article class is 345 wide.
const WIDTH: f32 = 338.0;
const WIDEST_LABEL: f32 = 100.0;
const COLUMN_GAP: f32 = 6.0;
/// So many lines fit on a page with a long caption.
const LINES_PER_FLOAT: usize = 30;
const LINES_OF_HEADER: usize = 4;
/// LaTeX gives up on about 50 floats that wait for a page.
const FLOATS_WAITING: usize = 16;
/// A longer word may break anywhere.
const LONGEST_WORD: usize = 14;

const GREEK: &str = "α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ι iota κ kappa \
    λ lambda μ mu µ mu ν nu ξ xi π pi ρ rho σ sigma ς varsigma τ tau υ upsilon φ varphi ϕ phi χ chi ψ psi ω omega \
    Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Φ Phi Ψ Psi Ω Omega";
const SYMBOLS: &str = "± pm × times † dagger ‡ ddagger ≤ leq ≥ geq ≠ neq ≈ approx → rightarrow ← leftarrow · cdot \
    ∞ infty ℓ ell … ldots";
const ACCENTS: [(char, char); 10] = [
    ('\u{300}', '`'),
    ('\u{301}', '\''),
    ('\u{302}', '^'),
    ('\u{303}', '~'),
    ('\u{304}', '='),
    ('\u{306}', 'u'),
    ('\u{308}', '"'),
    ('\u{30a}', 'r'),
    ('\u{30c}', 'v'),
    ('\u{327}', 'c'),
];

/// A character that pdflatex cannot be given as it is.
fn beyond_ascii(c: char) -> String {
    let mut names = [GREEK, SYMBOLS].into_iter().flat_map(str::split_whitespace);
    if let Some(name) = names.find(|word| word.starts_with(c)).and_then(|_| names.next()) {
        return format!("$\\{name}$");
    }
    if let [letter, mark] = Vec::from_iter(c.to_string().nfd())[..]
        && let Some((_, accent)) =
            ACCENTS.iter().find(|(own, _)| *own == mark && letter.is_ascii_alphabetic())
    {
        return format!("\\{accent}{{{letter}}}");
    }
    match c {
        'ß' | 'ø' | 'Ø' | 'æ' | 'Æ' | 'œ' | 'ł' | 'Ł' | '–' | '—' | '‘' | '’' | '“' | '”' | '°' | '²'
        | '³' => c.into(),
        '−' => "$-$".into(),
        // The engines that read Unicode get the character.
        _ => format!("\\ifdefined\\Umathcode {c}\\else{{[}}U+{:04X}{{]}}\\fi{{}}", u32::from(c)),
    }
}

fn letters(text: &str) -> String {
    escaped(text, |c| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => Some(format!("\\{c}")),
        '\\' => Some(r"\textbackslash{}".into()),
        '~' => Some(r"\textasciitilde{}".into()),
        '^' => Some(r"\textasciicircum{}".into()),
        '<' | '>' | '|' => Some(format!("${c}$")),
        '[' | ']' | '*' => Some(format!("{{{c}}}")),
        _ => (!c.is_ascii() && !c.is_control()).then(|| beyond_ascii(c)),
    })
}

/// Text that can be broken into lines.
fn paragraph(text: &str) -> String {
    let word = |word: &str| match word.chars().count() > LONGEST_WORD {
        true => Vec::from_iter(word.chars().map(|c| letters(&c.to_string()))).join(r"\allowbreak{}"),
        false => letters(word),
    };
    Vec::from_iter(text.split(' ').map(word)).join(" ")
}

/// At least the width of `text` in 8-point Computer Modern, whose bold digits are the widest.
fn width(text: &str) -> f32 {
    let of = |c: char| match c {
        ' ' | '.' | ',' | 'i' | 'l' | 'f' | 'j' | '(' | ')' => 3.3,
        'm' | 'w' | 'M' | 'W' => 8.8,
        '0'..='9' | 'a'..='z' | '_' | '-' => 4.9,
        _ if c.is_ascii() || beyond_ascii(c).len() < 20 => 7.2,
        _ => 42.0,
    };
    text.chars().map(of).sum()
}

impl Grid {
    fn label_width(&self) -> f32 {
        self.lines.iter().map(|line| width(&line.label())).fold(width("model"), f32::max).min(WIDEST_LABEL)
    }

    fn fits_a_page(&self, columns: Range<usize>) -> bool {
        let column = |index: usize| {
            let figures = self.lines.iter().filter_map(|line| line.figures[index].as_ref());
            let widest = figures.map(|figure| width(&figure.text()) + 4.0).fold(0.0, f32::max);
            widest.max(width(self.metrics[index % self.metrics.len()].label)) + COLUMN_GAP
        };
        let group = |(heading, own): (String, Range<usize>)| {
            (width(&heading) + COLUMN_GAP).max(own.map(column).sum())
        };
        self.label_width() + COLUMN_GAP + self.headings(columns).into_iter().map(group).sum::<f32>() <= WIDTH
    }

    fn tabular(&self, lines: &[Line], columns: Range<usize>) -> String {
        let mut out = format!("\\begin{{tabular}}{{l{}}}\n\\toprule\n", "r".repeat(columns.len()));
        for (heading, own) in self.headings(columns.clone()) {
            out += &format!(" & \\multicolumn{{{}}}{{c}}{{{}}}", own.len(), letters(&heading));
        }
        out += " \\\\\nmodel";
        out.extend(
            columns
                .clone()
                .map(|index| format!(" & {}", letters(self.metrics[index % self.metrics.len()].label))),
        );
        out += " \\\\\n\\midrule\n";
        for line in lines {
            out += &match line.label() {
                label if width(&label) <= WIDEST_LABEL => letters(&label),
                label => {
                    format!("\\parbox[t]{{{WIDEST_LABEL}pt}}{{\\raggedright {}\\strut}}", paragraph(&label))
                }
            };
            let figures = cells(&line.figures[columns.clone()], letters, [r"\textbf{", "}"], |mark| {
                letters(mark).replacen('$', "$^", 1)
            });
            out += &format!(" & {} \\\\\n", figures.join(" & "));
        }
        out + "\\bottomrule\n\\end{tabular}\n"
    }

    /// The table in as many floats as it needs, each with the whole caption.
    fn floats(&self, note: &str) -> Vec<String> {
        let height = |line: &Line| (width(&line.label()) / WIDEST_LABEL).ceil().max(1.0) as usize;
        let mut used = 0;
        let pages = self.lines.chunk_by(|a, b| {
            used += height(a);
            let fits = used + height(b) + LINES_OF_HEADER <= LINES_PER_FLOAT;
            used *= usize::from(fits);
            fits
        });
        let (parts, mut floats) =
            (self.parts(|columns| self.fits_a_page(columns)), Vec::<(usize, Vec<String>)>::new());
        for lines in pages {
            let tall = LINES_OF_HEADER + lines.iter().map(height).sum::<usize>();
            for tabular in parts.iter().map(|columns| self.tabular(lines, columns.clone())) {
                match floats.last_mut().filter(|(used, _)| used + tall <= LINES_PER_FLOAT) {
                    Some((used, tabulars)) => {
                        *used += tall;
                        tabulars.push(tabular);
                    }
                    None => floats.push((tall, vec![tabular])),
                }
            }
        }
        let count = floats.len();
        let float = |(number, (_, tabulars)): (usize, (usize, Vec<String>))| {
            let part = if count > 1 { format!(", part {number} of {count}") } else { String::new() };
            let caption = super::sentences([
                Some(format!("{}{part}.", self.caption)),
                Some(note.into()),
                Some(self.notes.join(" ")),
            ]);
            format!(
                "\\begin{{table*}}\n\\centering\n\\caption{{{}}}\n\\fontsize{{8}}{{9.5}}\\selectfont\\setlength{{\\tabcolsep}}{{{}pt}}\n\\smallskip\n{}\\end{{table*}}\n\n",
                paragraph(&caption),
                COLUMN_GAP / 2.0,
                tabulars.join("\\par\\medskip\n")
            )
        };
        (1..).zip(floats).map(float).collect()
    }
}

impl Report {
    pub(super) fn latex(&self) -> String {
        let comment = |text: &str| format!("% {}\n", escaped(text, |_| None));
        let mut out = comment("Needs \\usepackage{booktabs}.");
        out.extend(self.remarks.iter().map(|remark| comment(remark)));
        for listing in &self.provenance {
            out += &comment(&format!("{} ({}):", listing.title, listing.header.join("; ")));
            out.extend(listing.rows.iter().map(|row| comment(&format!("  {}", row.join("; ")))));
        }
        out += "\n";
        let floats = self.sections.iter().flat_map(|section| {
            let grids = section.panels.iter().flat_map(|panel| &panel.grids);
            grids.flat_map(|grid| grid.floats(if grid.is_ours() { &section.note } else { "" }))
        });
        out + &Vec::from_iter(Vec::from_iter(floats).chunks(FLOATS_WAITING).map(<[String]>::concat))
            .join("\\clearpage\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::letters;

    #[test]
    fn nothing_reaches_pdflatex_that_it_cannot_read() {
        assert_eq!(letters("λ=0.1 ± é"), r"$\lambda$=0.1 $\pm$ \'{e}");
        assert!(letters("网").contains("U+7F51"));
    }
}
