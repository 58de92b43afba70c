/** Each loop's share of the time, as a number beside its line. */
import * as vscode from "vscode";
import type { Ask, Share } from "./protocol";

/** From which percentage on a badge has each background and text colour. They suit both light and dark themes. */
const HEAT: [number, string, string][] = [
  [50, "#d1242f", "#fff"],
  [10, "#e3952b", "#000"],
  [0, "#6e7781", "#fff"],
];

function badge(percent: number): vscode.TextEditorDecorationType {
  const [, background = "", colour = ""] = HEAT.find(([least]) => percent >= least) ?? [];
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 18 18">
    <rect y="2" width="18" height="14" rx="3" fill="${background}"/>
    <text x="9" y="13" text-anchor="middle" font-family="sans-serif" font-size="${percent > 99 ? "9" : "11"}"
      fill="${colour}">${percent < 1 ? "&lt;1" : String(percent)}</text></svg>`;
  return vscode.window.createTextEditorDecorationType({
    gutterIconPath: vscode.Uri.parse(`data:image/svg+xml;base64,${Buffer.from(svg).toString("base64")}`),
    gutterIconSize: "contain",
    overviewRulerColor: percent >= 10 ? background : undefined,
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
}

export class Gutter implements vscode.Disposable {
  /** By percentage. */
  private readonly badges = new Map<number, vscode.TextEditorDecorationType>();
  private isWanted = false;

  constructor(private readonly ask: Ask) {}

  /** There may be shares from now on. */
  start(): void {
    this.isWanted = true;
    this.refresh();
  }

  refresh(): void {
    const editors = vscode.window.visibleTextEditors.filter(({ document }) => document.uri.scheme === "file");
    for (const editor of this.isWanted ? editors : []) {
      void this.mark(editor);
    }
  }

  dispose(): void {
    vscode.Disposable.from(...this.badges.values()).dispose();
  }

  private async mark(editor: vscode.TextEditor): Promise<void> {
    const shares = await this.ask<Share[]>("kernlift.shares", { uri: editor.document.uri.toString() }).catch(() => []);
    const marks = shares.map(({ line, share }) => ({ line: line - 1, percent: Math.round(100 * share) }));
    for (const { percent } of marks) {
      this.badges.set(percent, this.badges.get(percent) ?? badge(percent));
    }
    for (const [percent, type] of this.badges) {
      const lines = marks.filter((mark) => mark.percent === percent);
      editor.setDecorations(type, lines.map(({ line }) => new vscode.Range(line, 0, line, 0)));
    }
  }
}
