//! Words that ask, and so say little of what is asked about. Statements seldom have them, which
//! would otherwise make them pass for the most telling words of a query.

use std::sync::LazyLock;

use foldhash::HashSet;

/// The interrogatives of widely written languages, but none that is spelled as an English word or a
/// common name. Those of English are stop words.
const INTERROGATIVES: &str = "\
    wer wem wessen wie wo wann warum wieso welche welcher welchen welchem welches viele \
    waar wanneer waarom welke hoeveel vem när varför vilken hvad hvem hvor hvorfor \
    qué cuál cuáles quién quiénes cómo cuándo dónde cuánto cuánta cuántos cuántas \
    qual quais quem quando onde quanto quantos quantas quale quali quanti perché \
    quoi quel quelle quels quelles où quand combien pourquoi \
    ce când unde câte câți kto kiedy gdzie dlaczego który która które jaki jaka \
    кто что где когда почему зачем как какой какая какое какие каких каким какую каком какого каков \
    какова сколько чем кем хто що коли чому який яка які скільки \
    τι ποιος ποια ποιο ποιον ποιοι ποιες πού πότε πώς γιατί πόσο πόσα πόσοι πόσες \
    ne nedir neydi neden nerede nasıl kimdir kaç hangi hangisi \
    siapa kapan mengapa bagaimana berapa gì nào đâu nhiêu \
    ما ماذا متى أين كيف لماذا كم هل أي מה מי מתי איפה איך למה כמה איזה \
    क्या कौन कब कहाँ कहां क्यों कैसे कितना कितने कितनी किस किसने किसे \
    什么 哪 谁 誰 多少 怎么 どこ いつ なぜ 무엇 언제 어디 누구";

/// Whether this is one, as [`words`](super::words) spells it.
pub(crate) fn is_interrogative(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| INTERROGATIVES.split(' ').collect());
    WORDS.contains(word)
}
