const PAUSE_MS = 250;

/**
 * Asks the server about what is on the page, once the typing pauses. One question is out at a time, and an
 * answer is dropped if the page has changed since it was asked.
 */
export class Latest<Answer> {
  private revision = 0;
  private timer = 0;
  private isOut = false;

  constructor(
    private readonly ask: () => Promise<Answer>,
    private readonly show: (answer: Answer) => void,
    private readonly fail: (error: unknown) => void,
  ) {}

  request(delay = PAUSE_MS): void {
    this.revision++;
    document.body.dataset.checking = "";
    clearTimeout(this.timer);
    this.timer = setTimeout(() => ((this.timer = 0), this.run()), delay);
  }

  private async run(): Promise<void> {
    if (this.isOut) return;
    this.isOut = true;
    const revision = this.revision;
    try {
      const answer = await this.ask();
      if (revision === this.revision) this.show(answer);
    } catch (error) {
      this.fail(error);
    } finally {
      this.isOut = false;
    }
    if (revision === this.revision) delete document.body.dataset.checking;
    else if (!this.timer) void this.run();
  }
}
