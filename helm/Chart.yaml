apiVersion: v2
name: sdgad
description: Fraud scoring on Kafka streams with SDGAD, a dynamic-graph anomaly detector
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [fraud, kafka, anomaly-detection]
