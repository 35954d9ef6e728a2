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
