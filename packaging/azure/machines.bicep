// burstd's role in the machines' resource group, and the gallery for their image.

param location string
param principalId string
param roleId string
param makeGallery bool
param imagePlan object?

resource operating 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(resourceGroup().id, roleId, principalId)
  properties: {
    roleDefinitionId: roleId
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

resource gallery 'Microsoft.Compute/galleries@2023-07-03' = if (makeGallery) {
  name: 'azburst'
  location: location

  resource node 'images' = if (makeGallery) {
    name: 'node'
    location: location
    properties: {
      identifier: { publisher: 'site', offer: 'azburst', sku: 'node' }
      osType: 'Linux'
      osState: 'Generalized'
      hyperVGeneration: 'V2'
      architecture: 'x64'
      purchasePlan: imagePlan
      features: [
        // It lets each queue choose trusted launch or not. A version must then come from a managed image, not from a VM.
        { name: 'SecurityType', value: 'TrustedLaunchSupported' }
        { name: 'IsAcceleratedNetworkSupported', value: 'True' }
        { name: 'DiskControllerTypes', value: 'SCSI, NVMe' }
      ]
    }
  }
}

output image string = makeGallery ? gallery::node.id : ''
