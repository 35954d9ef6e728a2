//! The numbers of list items.

#[rustfmt::skip]
const ROMAN: [(i32, &str); 13] = [
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"),
    (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Numeral {
    #[default]
    Decimal,
    /// 01, 02.
    Padded,
    /// After z come aa and ab, as in HTML.
    Letters(Case),
    /// After z come aa and bb, as in Word.
    RepeatedLetter(Case),
    Roman(Case),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Case {
    Lower,
    Upper,
}

impl Numeral {
    /// A number that letters cannot write, or only at great length, is written in digits.
    pub(super) fn write(self, number: i32) -> String {
        let letter = |index: i32| char::from(b'a' + (index % 26) as u8);
        let (mut text, mut rest) = (String::new(), number);
        let case = match (self, number) {
            (Self::Letters(case), 1..) => {
                while rest > 0 {
                    text.insert(0, letter(rest - 1));
                    rest = (rest - 1) / 26;
                }
                case
            }
            (Self::RepeatedLetter(case), 1..=780) => {
                text.extend((0..=(number - 1) / 26).map(|_| letter(number - 1)));
                case
            }
            (Self::Roman(case), 1..4_000) => {
                for (value, letters) in ROMAN {
                    text.extend((0..rest / value).map(|_| letters));
                    rest %= value;
                }
                case
            }
            (Self::Padded, _) => return format!("{number:02}"),
            _ => return number.to_string(),
        };
        if case == Case::Upper { text.to_ascii_uppercase() } else { text }
    }
}
