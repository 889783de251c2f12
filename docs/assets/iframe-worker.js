// A page opened from disk may not start a Web Worker, so there the search runs in a hidden frame.
if (location.protocol === "file:") {
  const deliver = (target, message) => {
    const data = structuredClone(message);
    setTimeout(() => target.onmessage?.({ data }));
  };

  window.Worker = class {
    constructor(url) {
      this.frame = Object.assign(document.createElement("iframe"), { hidden: true });
      const scope = document.body.appendChild(this.frame).contentWindow;
      scope.postMessage = (data) => deliver(this, data);
      this.loaded = new Promise((resolve) => {
        const script = Object.assign(scope.document.createElement("script"), { src: url });
        script.onload = () => resolve(scope);
        scope.document.head.append(script);
      });
    }

    postMessage(data) {
      this.loaded.then((scope) => deliver(scope, data));
    }

    terminate() {
      this.frame.remove();
    }
  };
}
