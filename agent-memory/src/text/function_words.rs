//! Words of languages other than English that say little of what a query is about. They are not
//! stop words, since one language's article is another's noun.

use std::sync::LazyLock;

use foldhash::HashSet;

/// The interrogatives of widely written languages, but none that is spelled as an English word or a
/// common name. Statements seldom have them, so they would pass for a query's most telling words.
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

/// Articles, forms of "to be" and "to have", and words for "I" and "my", but none that English
/// often asks about, such as "son".
const GRAMMAR: &str = "\
    der die das den dem ein eine einen ist sind habe ich mein meine meinen meiner meinem mir mich \
    de het een zijn heb ik mijn jag jeg min mitt mina är er har \
    el la los las un una es está tengo yo mi mis o um uma é são tenho eu meu minha meus minhas \
    il lo gli le è sono ho mio miei mie les une est sont je mon ma mes \
    este sunt mea jest są mam ja mój moja moje \
    я мой моя моё мое мои мою меня мне у есть мій мої мене є \
    ο η το είναι μου έχω benim bir saya aku adalah tôi của là \
    أنا هو هي لي אני שלי הוא היא मैं मेरा मेरी मेरे मुझे है हैं हूँ का की के";

/// Characters that do the same work in Chinese, Japanese and Korean.
const PARTICLES: &str = "我的是在有私僕のはがをにですか는은를";

/// Whether a word only holds a sentence together, so that the same thing can be said without it.
/// It is spelled as [`words`](super::words) gives it.
pub(crate) fn is_grammar(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| GRAMMAR.split(' ').collect());
    WORDS.contains(word) || (!word.is_ascii() && word.contains(|it| PARTICLES.contains(it)))
}

/// Whether a word asks. It is spelled as [`words`](super::words) gives it.
pub(crate) fn is_interrogative(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| INTERROGATIVES.split(' ').collect());
    WORDS.contains(word)
}
