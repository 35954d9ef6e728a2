//! Embeddings at one byte a dimension: a quarter of the memory, and a faster scan.

#[derive(Clone, Debug, Default)]
pub(crate) struct Vector {
    values: Box<[i8]>,
    inverse_norm: f32,
}

impl Vector {
    pub(crate) fn new(values: &[f32]) -> Self {
        let largest =
            values.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        let scaled = |value: &f32| (value / largest * f32::from(i8::MAX)).round() as i8;
        Self::of(values.iter().map(scaled).collect())
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self::of(bytes.iter().map(|byte| byte.cast_signed()).collect())
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.values.iter().map(|value| value.cast_unsigned()).collect()
    }

    fn of(values: Box<[i8]>) -> Self {
        let inverse_norm = (dot(&values, &values).max(1) as f32).sqrt().recip();
        Self { values, inverse_norm }
    }

    pub(crate) fn dimensions(&self) -> usize {
        self.values.len()
    }

    /// `None` when the two cannot be compared.
    pub(crate) fn cosine(&self, other: &Self) -> Option<f32> {
        (self.dimensions() == other.dimensions()).then(|| {
            dot(&self.values, &other.values) as f32 * self.inverse_norm * other.inverse_norm
        })
    }
}

fn dot(left: &[i8], right: &[i8]) -> i32 {
    let products = left.iter().zip(right).map(|(left, right)| i32::from(*left) * i32::from(*right));
    products.fold(0, i32::wrapping_add)
}
