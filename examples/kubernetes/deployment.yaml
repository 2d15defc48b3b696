# memspy beside a Python service. docs/fleet.md explains it.
#   kubectl create secret generic memspy --from-literal=token="$(openssl rand -hex 16)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      # Without this, memspy sees no process of the other container.
      shareProcessNamespace: true
      containers:
        - name: web
          image: your-application
        - name: memspy
          # From `make image`. Push it to a registry that the cluster can reach.
          image: memspy:0.2.0
          # memspy waits for the application and ends with it. Kubernetes then starts it again.
          args:
            - attach
            - gunicorn # a word of the application's command line
            - --subprocesses
            - --daemon
            - --foreground
            - --dir=/captures
            - --max-size=200M
            - --listen=:6060
            - --token-file=/secret/token
            - --push=http://pyroscope.monitoring:4040
            - --service=web
            - --label=pod=$(POD)
          env:
            - name: POD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: memspy
              containerPort: 6060
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # The second is for the files of an application that runs as another user.
              # --memory needs more; docs/fleet.md says which.
              add: [SYS_PTRACE, DAC_READ_SEARCH]
          # No limit on CPU: if memspy is throttled during a pause, the application waits too.
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
            limits:
              memory: 256Mi
          volumeMounts:
            - name: captures
              mountPath: /captures
            - name: secret
              mountPath: /secret
              readOnly: true
      volumes:
        - name: captures
          emptyDir:
            sizeLimit: 256Mi
        - name: secret
          secret:
            secretName: memspy
