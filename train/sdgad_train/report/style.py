"""The page's style sheet. Its blue and vermilion stay apart for color-blind readers."""

STYLE = """
:root { --ink: #1b2330; --faint: #5d6878; --rule: #e4e8ee; --accent: #2563c9; }
* { box-sizing: border-box; margin: 0; print-color-adjust: exact; }
body { max-width: 1200px; margin: auto; padding: 28px; display: flex; flex-direction: column;
  gap: 14px; background: #f5f7fa; color: var(--ink);
  font: 13px/1.45 Inter, system-ui, "Segoe UI", Helvetica, Arial, sans-serif; }
h1 { font-size: 22px; font-weight: 600; letter-spacing: -.01em; margin-bottom: 2px; }
h2 { font-size: 14px; font-weight: 600; margin-right: auto; }
p, dt, th, .note, figcaption .key { color: var(--faint); }
bdi { overflow-wrap: anywhere; }

dl, .charts { display: grid; gap: 14px; }
dl { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.charts { grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); }
dl > div, figure, section { padding: 13px 16px; background: #fff; border: 1px solid var(--rule);
  border-radius: 8px; }
dl > div, figure, tr { break-inside: avoid; }
dd { font-size: 25px; font-weight: 600; line-height: 1.3; }
dd.note { font-size: 12px; font-weight: 400; }
figcaption, section > header { display: flex; flex-wrap: wrap; align-items: baseline;
  gap: 0 14px; margin-bottom: 8px; }

.anomalous, .recall, .unreported { --color: #d9532c; }
.normal, .precision { --color: var(--accent); }
.unlabelled, .chance { --color: #98a2b1; }
.point { --color: var(--ink); }
.key { font-size: 12px; white-space: nowrap; }
.key::before { content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 6px;
  border-radius: 50%; background: var(--color); }

svg { display: block; width: 100%; overflow: visible; }
text { font-size: 11px; fill: var(--faint); }
text.label { font-weight: 600; fill: var(--ink); stroke: #fff; stroke-width: 3;
  stroke-linejoin: round; paint-order: stroke; }
.grid { stroke: var(--rule); }
.axis { stroke: #b4bcc8; }
polyline { fill: none; stroke: var(--color); stroke-width: 1.5; stroke-linejoin: round; }
.area { fill: var(--color); fill-opacity: .13; }
.area.unreported { fill: none; }
.rule { stroke-width: 1.2; stroke-dasharray: 4 3; }
rect, circle { fill: var(--color); }
circle.point { stroke: #fff; stroke-width: 1.5; }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 10px; text-align: left; vertical-align: baseline; white-space: nowrap; }
th { font-size: 12px; font-weight: 500; }
td { border-top: 1px solid var(--rule); }
.figures :is(th, td):not(:first-child) { text-align: right; }
.current { background: #edf3fd; font-weight: 600; }
.chip { margin-left: 8px; padding: 1px 7px; border-radius: 9px; font-size: 11px;
  background: var(--accent); color: #fff; }
.alerts td { padding-block: 7px; }
.name bdi { display: block; width: max-content; max-width: 170px; white-space: normal; }
td.why { width: 100%; min-width: 300px; white-space: normal; font-variant-numeric: normal; }
.policy thead th { position: sticky; top: 0; background: #fff; text-align: right; }
.policy td { padding-block: 0 5px; border: none; color: var(--faint); }
.policy td.figure { text-align: right; color: var(--ink); }
.policy .main td { font-weight: 600; color: var(--ink); }
.policy tbody th, .policy th ~ td { padding-top: 6px; border-top: 1px solid var(--rule); }
.policy tbody th { width: 36%; min-width: 200px; white-space: normal; font-size: 13px; }
.policy b { font-weight: 600; color: var(--ink); }
.policy code { display: block; font: 11px/1.7 ui-monospace, Menlo, Consolas, monospace; }
.policy .chip { display: inline-block; }
@media screen { .scroll:has(.policy) { max-height: 900px; } }
.chip.approve { background: #1c7c66; }
.chip.challenge { background: #96650a; }
.chip.decline { background: #c2431f; }
.chip.aside { background: var(--rule); color: var(--ink); }
section > p { margin-top: 8px; font-size: 12px; }
section > p:has(+ .scroll) { margin: 0 0 8px; font-size: 13px; color: var(--ink); }
ol { padding-left: 18px; }
li::marker { color: var(--faint); }
"""
