//! The simulator's report and `tutti ui`, in a real browser.

mod chromium;
mod live;
mod report;

use serde_json::Value;

use self::chromium::Chromium;

const HOSTILE: &str = "<img src=x onerror=alert(1)></title></style></svg><script>alert(1)</script>'\" onclick=x &amp;";

/// What a reader would stumble over, each as a line of text.
const FLAWS: &str = r#"{
  const flaws = [];
  const rgb = colour => colour.match(/[\d.]+/g).map(Number);
  const light = colour => rgb(colour).slice(0, 3).map(channel => channel / 255)
    .map(channel => channel <= 0.04045 ? channel / 12.92 : ((channel + 0.055) / 1.055) ** 2.4)
    .reduce((sum, channel, index) => sum + channel * [0.2126, 0.7152, 0.0722][index], 0.05);
  const ground = element => rgb(getComputedStyle(element).backgroundColor)[3] === 0
    ? ground(element.parentElement) : getComputedStyle(element).backgroundColor;
  for (const element of document.querySelectorAll('body *:not(svg *)')) {
    if (![...element.childNodes].some(node => node.nodeType === Node.TEXT_NODE) || !element.checkVisibility()) continue;
    const [ink, paper] = [light(getComputedStyle(element).color), light(ground(element))];
    if (Math.max(ink / paper, paper / ink) < 4.5) flaws.push('faint: ' + element.textContent);
    const [box, card] = [element, element.closest('section, .tiles > div, main, body')].map(each => each.getBoundingClientRect());
    if (!element.closest('.scroll') && (box.left < card.left || box.right > card.right)) flaws.push('outside: ' + element.textContent);
  }
  for (const label of document.querySelectorAll('.times span, .levels > span')) {
    const [a, b] = [label, label.nextElementSibling ?? document.head].map(each => each.getBoundingClientRect());
    if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom) flaws.push('overlaps: ' + label.textContent);
  }
  if (document.documentElement.scrollWidth > innerWidth) flaws.push('the page is too wide');
  if (/NaN|\binf\b/.test(document.body.innerHTML)) flaws.push('a number is not one');
  flaws
}"#;

fn texts(browser: &mut Chromium, selector: &str) -> Value {
    browser.evaluate(&format!("[...document.querySelectorAll({selector:?})].map(own => own.textContent)"))
}
