/** Shows the server's report, which has no script, beside the sources. */
import * as vscode from "vscode";

/** The only command that a link in a report may run. */
export const OPEN_LOOP = "kernlift.openLoop";

export function openLoop(uri: string, line: number): Thenable<unknown> {
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  return vscode.window.showTextDocument(vscode.Uri.parse(uri), { selection, viewColumn: vscode.ViewColumn.One });
}

export class ReportPanel implements vscode.Disposable {
  private panel: vscode.WebviewPanel | undefined;

  show(html: string): void {
    if (this.panel) {
      this.panel.reveal(undefined, true);
    } else {
      const place = { viewColumn: vscode.ViewColumn.Two, preserveFocus: true };
      const options = { enableCommandUris: [OPEN_LOOP], enableFindWidget: true, localResourceRoots: [] };
      this.panel = vscode.window.createWebviewPanel("kernlift.report", "kernlift report", place, options);
      this.panel.onDidDispose(() => (this.panel = undefined));
    }
    this.panel.webview.html = html;
  }

  dispose(): void {
    this.panel?.dispose();
  }
}
