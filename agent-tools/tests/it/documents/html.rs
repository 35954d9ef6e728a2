use super::{passages, read};
use crate::support::*;

#[test]
fn html_is_read_as_a_browser_shows_it() {
    let cases: [(&[u8], &str); 7] = [
        (b"<p>a&nbsp;b<!-- c --><template><p>d</template><P>e<br>f <img alt=g>", "a b\n\ne\nf g"),
        (
            b"<title>Shop</title><ul><li>one<li>two</ul><pre>x\n  y</pre>",
            "Shop\n\none\n\ntwo\n\nx\n  y",
        ),
        (b"<meta content='text/html; charset=windows-1252'>caf\xe9", "caf\u{e9}"),
        (b"<h2><div>Hours</div></h2>Nine", "Hours\n\nNine"),
        (b"<table><tr><td><h1>Framed</h1><p>Text</table>", "Framed\n\nText"),
        (
            b"<table><tr><th>A<th>B<th>C<tr><td rowspan=2>x<td colspan=2>y<tr><td>1<td>2|3</table>",
            "| A | B | C |\n| --- | --- | --- |\n| x | y |\n| x | 1 | 2\\|3 |",
        ),
        (
            b"<table><tr><td><table><tr><th>A<th>B<tr><td>1<td>2",
            "| A | B |\n| --- | --- |\n| 1 | 2 |",
        ),
    ];
    for (html, expected) in cases {
        assert_eq!(passages("a.html", html), [expected]);
    }
    assert_has(read("app.html", b"<script>draw()</script>").unwrap_err(), "holds no text");
}

/// Each page with its text, in which a slash between spaces stands for the end of a paragraph.
fn assert_texts(cases: &[(&str, &str)]) {
    for (html, expected) in cases {
        assert_eq!(
            passages("a.html", html).join("\n\n").replace("\n\n", " / "),
            *expected,
            "{html}"
        );
    }
}

#[test]
fn neighbours_do_not_fuse() {
    assert_texts(&[
        ("$19<sup>99</sup>, 10<sup>-6</sup>, 101<sub>2</sub>", "$19^99, 10^-6, 101_2"),
        ("<sup>1</sup>20 and 4<span style='vertical-align: super'>2</span>", "1 20 and 4^2"),
        ("<p style=display:flex><b>net</b><i>weight</i>2<i>500 g</i>", "net weight 2 500 g"),
        ("<li><span>Size</span><span>42</span><span>EU</span>", "Size 42 EU"),
        ("<div><span>Colour</span><span>Red</span></div>", "Colour Red"),
        ("<a href=a>home</a><b><a href=b>shoes</a></b><button>buy</button>", "home shoes buy"),
        ("<ruby>東<rp>(<rt>とう<rp>)</rp>京<rt>きょう</ruby>都", "東京都"),
        ("<math><mn>3</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "3 1/2"),
        (
            "<math><msqrt><msup><mi>x</mi><mrow><mi>n</mi><mo>+</mo><mn>1</mn></mrow></msup></msqrt>\
            <annotation>TeX</annotation></math>",
            "√(x^(n+1))",
        ),
    ]);
}

#[test]
fn a_word_that_is_styled_in_parts_stays_whole() {
    assert_texts(&[
        (
            "m<sup>2</sup> H<sub>2</sub>O 1<sup>st</sup> 2<sup>1</sup><sup>0</sup>",
            "m2 H2O 1st 2^10",
        ),
        ("<p><span>20</span><span>26</span> <b>i</b><span>Phone</span>", "2026 iPhone"),
        (
            "<div><span>Ket</span><span>tle</span> <span>m</span><span><sup>2</sup></span>",
            "Kettle m2",
        ),
        ("<a href=a>Ket</a><a href=a>tle</a>s", "Kettles"),
        ("<i style=display:inline-block>H</i><i style=display:inline-block>i</i>", "Hi"),
        ("<pre><div><span>10</span><span>px</span></div></pre>", "10px"),
    ]);
}

#[test]
fn old_text_does_not_pass_for_current_text() {
    assert_texts(&[
        ("<del>100</del><ins>80</ins>", "80"),
        ("<s>1<b>00</b> </s>80 <strike>5</strike>4", "~~100~~ 80 ~~5~~4"),
        ("<div style='text-decoration: red line-through'><p>a<p>b</div>c", "~~a~~ / ~~b~~ / c"),
    ]);
}

#[test]
fn hidden_text_is_dropped_up_to_the_end_of_its_element() {
    assert_texts(&[
        ("<div hidden><div>x</div>x<img alt=x></div>a", "a"),
        ("<p style='color:red; DISPLAY : None !important'>x<p>a", "a"),
        ("<ul><li hidden>x<ul><li>x</ul>x<li>a</ul><dl><dd hidden>x<dt>b</dl>", "a / b"),
        ("<p style=visibility:hidden>x<b style=visibility:visible>a</b>x", "a"),
        ("<img hidden alt=x>a <svg><g hidden />b</svg>", "a b"),
        ("<p><span hidden>x</p>a", "a"),
        ("<div hidden><table><tr><td></div>x</table>x</div>a", "a"),
        ("<h1>a</h1><div id=unused hidden>x</div><p>unused", "a / unused"),
        ("<template><table><tr><td>x</template>a", "a"),
    ]);
}

#[test]
fn text_that_a_reader_can_open_is_kept() {
    let pages = [
        "<div hidden=until-found>kept</div>",
        "<div hidden role=tabpanel>kept</div>",
        "<div hidden aria-labelledby=q>kept</div>",
        "<div hidden id=b>kept</div><button aria-controls='a b'>More</button>",
        "<a href=#b>Tab</a><div hidden id=b>kept</div>",
        "<a data-target=#b>Tab</a><div hidden id=b>kept</div>",
        "<div hidden id=b>kept</div><script>show('b')</script>",
        "<h3>Can I pay later? <i>+</i></h3><div style=display:none>kept</div>",
        "<button aria-expanded=false><b>Delivery</b></button><div hidden>kept</div>",
        "<body style=display:none>kept",
        "<div style='visibility: hidden; animation-name: none'>kept</div>",
        "<style>.a { display: none }</style><p class=a>kept",
    ];
    for page in pages {
        let text = passages("a.html", format!("{page}<p hidden>secret")).concat();
        assert!(text.contains("kept") && !text.contains("secret"), "{page}: {text}");
    }
}

#[test]
fn a_page_that_is_hidden_until_it_has_loaded_is_read() {
    let (text, script) = ("We ship on Mondays. ".repeat(6), "load();".repeat(50));
    for hiding in ["hidden", "style=display:none", "style=visibility:hidden"] {
        let page = format!(
            "<script>{script}</script><p>Loading<br><div id=app {hiding}><p>{text}<p hidden>secret</div>"
        );
        assert_texts(&[(&page, &format!("Loading / {}", text.trim()))]);
        let aside = format!("<p>{text}{text}<div {hiding}>secret {text}</div>");
        assert!(!passages("a.html", aside).concat().contains("secret"));
    }
}

#[test]
fn a_hidden_cell_does_not_shift_its_row() {
    let cases = [
        ("", "<td>1<td hidden>x<td>2<td>3", "| 1 | 2 | 3 |"),
        ("", "<td>1<td hidden>x<td>3", "| 1 | | 3 |"),
        ("", "<td style=visibility:hidden>x<td>2", "| | 2 |"),
        ("", "<td>1<td><table hidden><tr><td>x</table>2<tr hidden><td>x", "| 1 | 2 |"),
        ("<th hidden>x", "<td hidden>x<td>1<td>2", "| 1 | 2 |"),
    ];
    for (name, cells, row) in cases {
        let html = format!("<table><tr>{name}<th>A<th>B<th>C<tr>{cells}</table>");
        assert_eq!(
            passages("a.html", html),
            [format!("| A | B | C |\n| --- | --- | --- |\n{row}")]
        );
    }
}

#[test]
fn the_items_of_an_ordered_list_keep_their_numbers() {
    assert_texts(&[
        ("<ol start=4><li><p>a<p>b<li hidden>x<li>c<li value=9>d</ol>", "4. a / b / 5. c / 9. d"),
        (
            "<ol type=I><li>a<ol type=a start=27><li>b<li>c</ol><li>d",
            "I. a / aa. b / ab. c / II. d",
        ),
        ("<ol><li>a<ul><li>b</ul><li></ol>c", "1. a / b / c"),
        ("<ol reversed start=2><li>a<li>b</ol><ol reversed><li>c</ol>", "2. a / 1. b / c"),
        ("<ol style=list-style:none><li>a</ol><input type=checkbox checked>b", "a / ☒ b"),
        ("<ol type=i start=2147483647><li>a<li>b", "2147483647. a / b"),
    ]);
}

#[test]
fn a_raised_number_after_a_stop_is_no_decimal() {
    let page = "<p>It opened in 2024.<sup>3</sup> It has 10<sup>–6</sup> m.<sup>4</sup></p>";
    assert_eq!(passages("a.html", page), ["It opened in 2024.^3 It has 10^–6 m.4"]);
}
