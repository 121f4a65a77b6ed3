//! GB18030 and Windows-1252.

use diptych_data::{Encoding, Input, ReadOptions};

use crate::{assert_refused, file, read_texts};

const CHINESE: [&str; 2] = [
    "图书馆周一闭馆，周二上午九点开门，请大家提前排队。",
    "这家酒店的房间很干净，服务也不错，下次还会再来。",
];
const FRENCH: [&str; 2] = [
    "Le café était fermé à cause de la fête – déjà l’été. Hélène a préféré dîner près du théâtre, à côté de l’hôtel.",
    "Où est la bibliothèque ? Ça coûte 5 € à l’entrée.",
];

const QUOTES: [&str; 2] = ["“It’s late” – she said…", "“It’s not.”"];

fn saved(name: &str, text: &str, encoding: &str) -> Input {
    let (bytes, _, is_lossy) =
        encoding_rs::Encoding::for_label(encoding.as_bytes()).unwrap().encode(text);
    assert!(!is_lossy);
    file(name, bytes)
}

fn named(input: Input, encoding: &str) -> Input {
    input.options(&ReadOptions::new().encoding(encoding.parse().unwrap()))
}

#[test]
fn an_encoding_that_is_certain_needs_no_name() {
    for ([first, second], encoding) in
        [(CHINESE, "gb18030"), (FRENCH, "windows-1252"), (QUOTES, "windows-1252")]
    {
        for (name, text) in [
            ("a.txt", format!("{first}\r\n{second}")),
            ("a.csv", format!("id;text\n1;{first}\n2;{second}\n")),
            ("a.json", format!("[{{\"text\": \"{first}\"}},\n{{\"text\": \"{second}\"}}]")),
        ] {
            assert_eq!(read_texts(saved(name, &text, encoding)).unwrap(), [first, second]);
        }
    }
}

#[test]
fn any_other_is_refused_until_it_is_named() {
    for (text, encoding, name) in [
        ("café", "windows-1252", "latin-1"),
        ("图书", "gb18030", "cp936"),
        (
            "도서관은 월요일에 문을 닫습니다. 화요일 오전 아홉 시에 다시 오시기 바랍니다. 감사합니다.",
            "euc-kr",
            "euc-kr",
        ),
        (
            "Kütüphane pazartesi günleri kapalıdır, lütfen salı günü öğleden önce geliniz. Çocuklar için açık olan bölüm üçüncü kattadır. Teşekkür ederiz, görüşürüz.",
            "windows-1254",
            "cp1254",
        ),
        (
            "Biblioteka jest zamknięta w poniedziałki. Proszę przyjść później, książki można wypożyczać również w środę. Dziękujemy wszystkim gościom za cierpliwość i życzymy miłego dnia. Zażółć gęślą jaźń.",
            "windows-1250",
            "cp1250",
        ),
        ("Библиотека закрыта по понедельникам, приходите во вторник.", "windows-1251", "cp1251"),
        ("圖書館週一閉館，週二上午九點開門，請大家提前排隊。", "big5", "Big5"),
        ("図書館は月曜日に閉まっています。火曜日に来てください。", "shift_jis", "Shift_JIS"),
        (
            "Knihovna je v pondělí zavřená, přijďte v úterý. Děkujeme čtenářům.",
            "windows-1250",
            "cp1250",
        ),
    ] {
        let input = || saved("a.txt", &format!("plain\n{text}"), encoding);
        assert_refused(read_texts(input()), &["a.txt, line 2", "--encoding"]);
        assert_eq!(read_texts(named(input(), name)).unwrap(), ["plain", text]);
    }
    assert_refused("klingon".parse::<Encoding>(), &["klingon"]);
}

#[test]
fn a_name_that_was_meant_for_another_file_garbles_nothing() {
    for (text, encoding) in [(CHINESE, "gb18030"), (FRENCH, "windows-1252"), (FRENCH, "utf-16le")] {
        assert_eq!(read_texts(named(file("a.txt", text.join("\n")), encoding)).unwrap(), text);
    }
}

#[test]
fn a_file_in_two_encodings_is_refused() {
    let legacy = encoding_rs::GB18030.encode(&CHINESE.concat().repeat(20)).0.into_owned();
    for parts in [[&legacy, CHINESE[0].as_bytes()], [CHINESE[0].as_bytes(), &legacy]] {
        assert_refused(
            read_texts(file("a.txt", parts.join(&b'\n'))),
            &["a.txt, line", "--encoding"],
        );
    }
}

#[test]
fn one_damaged_byte_does_not_make_utf8_another_encoding() {
    let content = [FRENCH[0].as_bytes(), b"\xE9 ", FRENCH[1].as_bytes()].concat();
    assert_refused(read_texts(file("a.txt", content)), &["line 1", "not valid UTF-8"]);
}
