//! Generated replies, in the shapes that APIs give.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::Case;

const SIZES: [(&str, usize); 2] = [("1 KB", 1_000), ("1 MB", 1_000_000)];
const FILTER: &str = "orders[?total > `50` && status != 'returned'].{id: id, city: address.city, items: length(items)}";
const WORDS: [&str; 8] = ["parcel", "Köln", "left", "at", "the", "door", "\"fragile\"", "東京"];

pub(crate) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (size, bytes) in SIZES {
        let orders = orders(bytes);
        let text = json!({ "text": words(&mut Rng::with_seed(2), bytes / 6) });
        for (shape, reply, query) in [
            ("orders", orders.to_string(), None),
            ("orders, indented", format!("{orders:#}"), None),
            ("orders, one field", orders.to_string(), Some("orders[0].status")),
            ("orders, filter and reshape", orders.to_string(), Some(FILTER)),
            ("one long text", text.to_string(), None),
            ("one long text, one field", text.to_string(), Some("text")),
        ] {
            let (name, query) = (format!("{size}, {shape}"), query.map(str::to_owned));
            cases.push(Case { name, reply, query });
        }
    }
    cases
}

fn orders(bytes: usize) -> Value {
    let mut random = Rng::with_seed(1);
    let (mut orders, mut length) = (Vec::new(), 0);
    while length < bytes {
        let items: Vec<_> = (0..random.usize(1..4))
            .map(|_| json!({ "sku": format!("SKU-{}", random.u32(..100_000)), "quantity": random.u8(1..5) }))
            .collect();
        let order = json!({
            "id": random.u64(1 << 60..1 << 61),
            "status": random.choice(["open", "shipped", "returned"]),
            "total": f64::from(random.u32(..10_000)) / 100.0,
            "address": { "city": words(&mut random, 1), "note": words(&mut random, 6) },
            "items": items,
        });
        length += order.to_string().len();
        orders.push(order);
    }
    json!({ "orders": orders })
}

fn words(random: &mut Rng, count: usize) -> String {
    let words: Vec<_> = (0..count).filter_map(|_| random.choice(WORDS)).collect();
    words.join(" ")
}
